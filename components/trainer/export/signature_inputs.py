"""Turns what a signature is given, columns or serialized Examples, into what the transform graph is fed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ...formats.preprocessing import Preprocessing
from ...preprocessing import lists
from ...preprocessing.transform_graph import DTYPES, FeatureGroup, group_features, stack_dense
from ...records.features import Feature
from ...records.matching import FINAL_ZEROS

_ISO_DATE = r"^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(?:Z|([-+])(\d\d):?(\d\d)?)?)?$"


def from_columns(columns: Mapping[str, Any], fitted: Preprocessing) -> list[FeatureGroup]:
    """`columns` has a tensor for each input, as `column_spec` describes it."""

    def way(feature: Feature) -> object:
        comes_alone = feature.type == "date" or fitted.is_stored_list(feature)
        return feature.name if comes_alone else columns[feature.name].dtype

    given = []
    for group in group_features(fitted.inputs, way):
        if fitted.is_stored_list(group[0]):
            given.append(_from_json(columns[group[0].name], group[0], fitted))
        else:
            given.append(_from_dense([columns[feature.name] for feature in group], group))
    return given


def from_examples(examples: Any, fitted: Preprocessing) -> list[FeatureGroup]:
    """A feature that is no input is not parsed, and so may be absent or of any type."""
    spec = {feature.name: tf.io.VarLenFeature(DTYPES[feature.kind]) for feature in fitted.inputs}
    parsed = tf.io.parse_example(examples, spec)
    groups = group_features(fitted.inputs, lambda feature: fitted.is_stored_list(feature) and feature.name)
    return [_from_sparse([parsed[feature.name] for feature in group], group, fitted) for group in groups]


def _from_dense(columns: list[Any], features: list[Feature]) -> FeatureGroup:
    """A date comes alone."""
    feature, names = features[0], [feature.name for feature in features]
    values = tf.reshape(tf.stack(columns), [len(names), -1, feature.size])
    if feature.type == "text":
        return FeatureGroup(names, values, tf.reduce_any(values != "", 2))
    if feature.type == "date":
        present = tf.strings.strip(columns[0]) != ""
        seconds, remainder = _seconds(columns[0], present, feature.name), tf.where(present, 0.0, np.nan)
        return FeatureGroup(names, seconds[None, :, None], present[None], remainder[None, :, None])
    if values.dtype == tf.string:
        digits = tf.strings.regex_replace(tf.strings.strip(values), FINAL_ZEROS, r"\1")
        is_given = digits != ""
        whole = tf.strings.to_number(tf.where(is_given, digits, "0"), tf.int64)
        return FeatureGroup(names, whole, tf.reduce_any(is_given, 2), tf.where(is_given, 0.0, np.nan))
    present = tf.reduce_any(~tf.math.is_nan(values), 2)
    if feature.kind == "float":
        return FeatureGroup(names, values, present)
    rounded = tf.where(tf.abs(values) < 2.0**63, tf.round(values), 0)
    return FeatureGroup(names, tf.cast(rounded, tf.int64), present, tf.cast(values - rounded, tf.float32))


def _from_json(column: Any, feature: Feature, fitted: Preprocessing) -> FeatureGroup:
    items = lists.split_items(column, fitted.lists[feature.name])
    items = items if feature.kind == "bytes" else lists.as_numbers(items, DTYPES[feature.kind])
    return FeatureGroup([feature.name], items, (column != "")[None])


def _from_sparse(parsed: list[Any], features: list[Feature], fitted: Preprocessing) -> FeatureGroup:
    feature, names = features[0], [one.name for one in features]
    if fitted.is_stored_list(feature):
        items = lists.to_ragged(parsed[0])
        return FeatureGroup(names, items, items.row_lengths()[None] > 0)
    values = stack_dense(
        parsed, feature.size, {"float": np.nan, "int64": 0, "bytes": ""}[feature.kind], parsed[0].dtype
    )
    if feature.kind != "int64":
        return FeatureGroup(
            names, values, tf.reduce_any(values != "" if feature.kind == "bytes" else values == values, 2)
        )
    present = ~tf.math.is_nan(stack_dense(parsed, feature.size, np.nan, tf.float32)[:, :, 0])
    return FeatureGroup(names, values, present, tf.where(present, 0.0, np.nan)[:, :, None] * tf.ones(feature.size))


def _seconds(dates: Any, present: Any, name: str) -> Any:
    """UTC seconds of ISO 8601 dates. Any other text fails the request."""
    dates = tf.where(present, tf.strings.strip(dates), "1970-01-01")
    spaced = tf.strings.regex_replace(dates, _ISO_DATE, r"\1 \2 \3 0\4 0\5 0\6 \71 0\8 0\9")
    message = f"{name} should hold ISO 8601 dates, like 2024-01-31 or 2024-01-31T10:30:00Z"
    with tf.control_dependencies(
        [tf.debugging.Assert(tf.reduce_all(tf.strings.regex_full_match(dates, _ISO_DATE)), [message])]
    ):
        parts = tf.strings.to_number(tf.reshape(tf.compat.v1.string_split(spaced).values, [-1, 9]), tf.float64)
    year, month, day, hour, minute, second, sign, zone_hours, zone_minutes = tf.unstack(
        tf.cast(parts, tf.int64), axis=1
    )
    days, clock = _days(year, month, day), hour * 3600 + minute * 60 + second
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (days < _days(year + month // 12, month % 12 + 1, 1))
    exists &= (minute < 60) & (second <= 60) & (clock <= 86400) & (zone_hours <= 14) & (zone_minutes < 60)
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(exists), [message])]):
        return days * 86400 + clock - sign * (zone_hours * 3600 + zone_minutes * 60)


def _days(year: Any, month: Any, day: Any) -> Any:
    """Since 1970."""
    year -= tf.cast(month < 3, tf.int64)  # Counting from March puts the leap day last.
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day - 719469
