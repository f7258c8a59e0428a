"""Lets a hashed column match nearly alike values, though the model keeps none of its text."""

import dataclasses

import tensorflow as tf

from ...formats.matching import FINGERPRINT_MODULUS
from ...formats.preprocessing import CategoricalInput
from ...records.matching import loose_keys
from ...records.summaries import BoundedCounter
from .sample import TrainingSample


def with_fingerprints(category: CategoricalInput, sample: TrainingSample, most_values: int) -> CategoricalInput:
    """The commonest `most_values` of the sample count as the known values."""
    tally = BoundedCounter(len(sample.rows) + 1)
    tally.add(sample.rows.text(sample.slots[category.feature].start))
    counts = {str(value): count for value, count in tally.counts().items()}
    values = sorted(counts, key=lambda value: (-counts[value], value))[:most_values]
    keys = loose_keys(values)
    fingerprints = _hashes(list(keys), FINGERPRINT_MODULUS)
    buckets = _hashes([values[index] for index in keys.values()], category.size)
    by_fingerprint = dict(sorted(zip(fingerprints, buckets, strict=True)))
    return dataclasses.replace(
        category,
        fingerprints=list(by_fingerprint),
        buckets=list(by_fingerprint.values()),
        alphabet="".join(sorted(set[str]().union(*keys))),
    )


def _hashes(texts: list[str], modulus: int) -> list[int]:
    return tf.strings.to_hash_bucket_fast(tf.constant(texts, tf.string), modulus).numpy().tolist()
