"""Turns what a signature is given, columns or serialized Examples, into what the transform graph is fed."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ...formats.preprocessing import Preprocessing
from ...preprocessing import lists
from ...preprocessing.transform_graph import DTYPES, FeatureGroup, group_features, stack_dense
from ...records.features import Feature
from ...records.matching import FINAL_ZEROS

# Its groups are the year, month, day, hour, minute and second, and the zone's sign, hours and minutes.
_ISO_DATE = r"^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(?:Z|([-+])(\d\d):?(\d\d)?)?)?$"
_DATE_FIELDS = r"\1 \2 \3 0\4 0\5 0\6 \71 0\8 0\9"  # Nine numbers. An absent field is 0, and the sign 1 or -1.


def from_columns(columns: Mapping[str, Any], fitted: Preprocessing) -> list[FeatureGroup]:
    """The graph's inputs from a tensor for each input column, as `column_spec` describes it."""
    groups = []
    others = []
    for feature in fitted.inputs:
        if fitted.is_stored_list(feature):
            groups.append(_from_json_lists(columns[feature.name], feature, fitted))
        elif feature.type == "date":
            groups.append(_from_dates(columns[feature.name], feature.name))
        else:
            others.append(feature)
    for features in group_features(others, lambda feature: columns[feature.name].dtype):
        groups.append(_from_dense([columns[feature.name] for feature in features], features))
    return groups


def from_examples(examples: Any, fitted: Preprocessing) -> list[FeatureGroup]:
    """The graph's inputs from serialized Examples. Other features are not parsed, and may be absent or of any type."""
    spec = {feature.name: tf.io.VarLenFeature(DTYPES[feature.kind]) for feature in fitted.inputs}
    parsed = tf.io.parse_example(examples, spec)
    groups = []
    for feature in filter(fitted.is_stored_list, fitted.inputs):
        items = lists.to_ragged(parsed[feature.name])
        groups.append(FeatureGroup([feature.name], items, items.row_lengths()[None] > 0))
    others = itertools.filterfalse(fitted.is_stored_list, fitted.inputs)
    for features in group_features(others, lambda feature: None):
        groups.append(_from_sparse([parsed[feature.name] for feature in features], features))
    return groups


def _from_dense(columns: list[Any], features: list[Feature]) -> FeatureGroup:
    """Empty text and NaN are missing. Integers come as floats, or as text if a float64 cannot hold them."""
    first = features[0]
    names = [feature.name for feature in features]
    values = tf.reshape(tf.stack(columns), [len(names), -1, first.size])
    if first.type == "text":
        return FeatureGroup(names, values, tf.reduce_any(values != "", 2))
    if values.dtype == tf.string:
        digits = tf.strings.regex_replace(tf.strings.strip(values), FINAL_ZEROS, r"\1")
        is_given = digits != ""
        integers = tf.strings.to_number(tf.where(is_given, digits, "0"), tf.int64)
        return FeatureGroup(names, integers, tf.reduce_any(is_given, 2), tf.where(is_given, 0.0, np.nan))
    present = tf.reduce_any(~tf.math.is_nan(values), 2)
    if first.kind == "float":
        return FeatureGroup(names, values, present)
    rounded = tf.where(tf.abs(values) < 2.0**63, tf.round(values), 0)
    return FeatureGroup(names, tf.cast(rounded, tf.int64), present, tf.cast(values - rounded, tf.float32))


def _from_dates(column: Any, name: str) -> FeatureGroup:
    present = tf.strings.strip(column) != ""
    seconds = _parse_iso_dates(column, present, name)
    remainder = tf.where(present, 0.0, np.nan)
    return FeatureGroup([name], seconds[None, :, None], present[None], remainder[None, :, None])


def _from_json_lists(column: Any, feature: Feature, fitted: Preprocessing) -> FeatureGroup:
    items = lists.split_items(column, fitted.lists[feature.name])
    if feature.kind != "bytes":
        items = lists.as_numbers(items, DTYPES[feature.kind])
    return FeatureGroup([feature.name], items, (column != "")[None])


def _from_sparse(parsed: list[Any], features: list[Feature]) -> FeatureGroup:
    first = features[0]
    names = [feature.name for feature in features]
    if first.kind == "bytes":
        values = stack_dense(parsed, first.size, "", tf.string)
        return FeatureGroup(names, values, tf.reduce_any(values != "", 2))
    if first.kind == "float":
        values = stack_dense(parsed, first.size, np.nan, tf.float32)
        return FeatureGroup(names, values, tf.reduce_any(values == values, 2))  # NaN does not equal itself.
    values = stack_dense(parsed, first.size, 0, tf.int64)
    present = ~tf.math.is_nan(stack_dense(parsed, first.size, np.nan, tf.float32)[:, :, 0])
    return FeatureGroup(names, values, present, tf.where(present, 0.0, np.nan)[:, :, None] * tf.ones(first.size))


def _parse_iso_dates(dates: Any, present: Any, name: str) -> Any:
    """The UTC seconds since 1970 of ISO 8601 dates, and 0 where none is `present`. Any other text fails the request."""
    dates = tf.where(present, tf.strings.strip(dates), "1970-01-01")
    spaced_fields = tf.strings.regex_replace(dates, _ISO_DATE, _DATE_FIELDS)
    message = f"{name} should hold ISO 8601 dates, like 2024-01-31 or 2024-01-31T10:30:00Z"
    all_match = tf.reduce_all(tf.strings.regex_full_match(dates, _ISO_DATE))
    with tf.control_dependencies([tf.debugging.Assert(all_match, [message])]):
        texts = tf.reshape(tf.compat.v1.string_split(spaced_fields).values, [-1, 9])
        fields = tf.strings.to_number(texts, tf.float64)
    fields = tf.unstack(tf.cast(fields, tf.int64), axis=1)
    year, month, day, hour, minute, second, zone_sign, zone_hours, zone_minutes = fields

    days = _days_since_1970(year, month, day)
    time_of_day = hour * 3600 + minute * 60 + second
    is_valid = (month >= 1) & (month <= 12) & (day >= 1)
    is_valid &= days < _days_since_1970(year + month // 12, month % 12 + 1, 1)  # Before the next month's first.
    is_valid &= (minute < 60) & (second <= 60) & (time_of_day <= 86400) & (zone_hours <= 14) & (zone_minutes < 60)
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(is_valid), [message])]):
        return days * 86400 + time_of_day - zone_sign * (zone_hours * 3600 + zone_minutes * 60)


def _days_since_1970(year: Any, month: Any, day: Any) -> Any:
    """For a Gregorian date. Years are counted from March, which puts the leap day last."""
    year -= tf.cast(month < 3, tf.int64)
    days_before_year = 365 * year + year // 4 - year // 100 + year // 400
    days_before_month = (153 * ((month + 9) % 12) + 2) // 5  # From March on, every five months have 153 days.
    return days_before_year + days_before_month + day - 719469  # The sum is 719,469 for 1970-01-01.
