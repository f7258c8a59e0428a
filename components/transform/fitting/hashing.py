"""Lets a hashed column match values loosely, although the model keeps none of its text."""

import dataclasses

import tensorflow as tf

from ...formats.matching import FINGERPRINT_MODULUS
from ...formats.preprocessing import CategoricalInput
from ...records.matching import loose_keys
from ...records.summaries import BoundedCounter
from .sample import TrainingSample


def with_fingerprints(category: CategoricalInput, sample: TrainingSample, max_values: int) -> CategoricalInput:
    """Adds, for the sample's `max_values` commonest values, a hash of each one's loose key and the value's bucket."""
    counter = BoundedCounter(len(sample.rows) + 1)
    counter.add(sample.rows.text(sample.slots[category.feature].start))
    counts = {str(value): count for value, count in counter.counts().items()}
    values = sorted(counts, key=lambda value: (-counts[value], value))[:max_values]
    index_by_key = loose_keys(values)
    fingerprints = _hashes(list(index_by_key), FINGERPRINT_MODULUS)
    buckets = _hashes([values[index] for index in index_by_key.values()], category.size)
    bucket_by_fingerprint = dict(sorted(zip(fingerprints, buckets, strict=True)))
    return dataclasses.replace(
        category,
        fingerprints=list(bucket_by_fingerprint),
        buckets=list(bucket_by_fingerprint.values()),
        alphabet="".join(sorted(set("".join(index_by_key)))),
    )


def _hashes(texts: list[str], modulus: int) -> list[int]:
    return tf.strings.to_hash_bucket_fast(tf.constant(texts, tf.string), modulus).numpy().tolist()
