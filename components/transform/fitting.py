"""Fits the preprocessing on the training split: the task, the label's coding, and each feature's constants."""

import os
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from .. import events, files
from ..errors import ConfigError, DataError, listing
from ..preprocessing import Category, Label, Number, Preprocessing, stacked
from ..records.examples import Table
from ..records.rows import Feature, Slots
from ..tables import names
from ..workers import Workers
from .analysis import AnalyzeShard, Summary
from .options import FeatureOptions, TransformOptions, user_function
from .summaries import Moments

_MOST_CLASSES, _MOST_INTEGER_CLASSES, _QUANTILE_ROWS = 10_000, 20, 200_000


def fit(
    examples: str, table: Table, label: str, task: str | None, options: TransformOptions, workers: Workers
) -> Preprocessing:
    """With a user's own function, only the label is fitted here."""
    everything = {feature.name: feature for feature in table.features}
    target = everything[names.require(label, everything, "data.label")]
    if target.type == "text" and target.shape:
        raise DataError(f"The label {target.name!r} is a list of texts. Choose a single category, or numbers.")
    inputs = _choose_inputs(everything, target, options)
    methods = {} if options.preprocessing_fn else _choose_methods(inputs, options)
    tallied = {
        name: 4 * max(own.size or options.max_vocabulary, 1000)
        for name, own in methods.items()
        if own.method == "vocabulary"
    }
    if not target.shape and task != "regression":
        tallied[target.name] = _MOST_CLASSES
    train, slots = table.splits["train"], Slots([target, *(everything[name] for name in methods)])
    logged, bucketed = (
        [name for name, own in methods.items() if own.method == method] for method in ("log", "buckets")
    )
    quantile_rows = min(_QUANTILE_ROWS, 50 * _QUANTILE_ROWS / max(len(bucketed), 1))
    work = AnalyzeShard(slots, target.name, logged, tallied, bucketed, quantile_rows / max(train.rows, 1))
    paths = [os.path.join(examples, shard.path) for shard in train.shards]
    summaries = workers.map(
        "Analysing", work, [(path, index) for index, path in enumerate(paths)], [files.size(path) for path in paths]
    )
    summary = next(summaries)
    for other in summaries:
        summary.merge(other)
    if not summary.rows:
        raise DataError(f"No training row has a value in the label {target.name!r}. Check data.label and data.missing.")
    fitted_label = _fit_label(target, task, summary, slots)
    numbers, categories, doubts = list[Number](), list[Category](), defaultdict[str, list[str]](list)
    for name, own in methods.items():
        if own.method in ("vocabulary", "hash", "buckets"):
            categories += _fit_category(everything[name], own, summary, options, doubts)
        else:
            numbers += _fit_numbers(everything[name], own.method, summary, slots, doubts)
    for doubt, features in doubts.items():
        events.warn(doubt.format(listing(map(repr, features))))
    if methods and not numbers and not categories:
        raise DataError("No column is left to learn from. Add a column of numbers or of repeated categories.")
    by_method = defaultdict(list)
    for name in dict.fromkeys([number.feature for number in numbers] + [category.feature for category in categories]):
        by_method[methods[name].method].append(name)
    for method, features in by_method.items():
        events.note(f"{method}: {listing(features)}")
    function = user_function(options)
    code = function.sha256() if function else ""
    return Preprocessing(inputs, fitted_label, numbers, stacked(categories), table.spellings, code)


def _choose_inputs(everything: dict[str, Feature], label: Feature, options: TransformOptions) -> list[Feature]:
    excluded = {names.require(name, everything, "features.exclude") for name in options.exclude}
    asked = {names.require(name, everything, "features.columns") for name in options.columns}
    if label.name in asked:
        raise ConfigError(f"features.columns: {label.name!r} is the label, and no model input. Remove it there.")
    inputs = []
    for feature in everything.values():
        is_list = feature.type == "text" and feature.shape and not options.preprocessing_fn
        reason = "a list of texts" if is_list else "" if feature.name in asked else feature.unused
        if feature is label or feature.name in excluded:
            continue
        if reason:
            events.note(f"{feature.name!r} is no model input: it is {reason}.")
        else:
            inputs.append(feature)
    if not inputs:
        raise DataError(
            f"The table has no column to learn {label.name!r} from. Check data.delimiter, "
            "data.drop and features.exclude."
        )
    return inputs


def _choose_methods(inputs: list[Feature], options: TransformOptions) -> dict[str, FeatureOptions]:
    known = [feature.name for feature in inputs]
    asked = {names.find(name, known): own for name, own in options.columns.items()}
    methods = {}
    for feature in inputs:
        is_text = feature.type == "text"
        usual = (
            options.categories
            if is_text
            else "z_score"
            if feature.shape and options.numbers == "buckets"
            else options.numbers
        )
        own = methods[feature.name] = asked.get(feature.name, FeatureOptions(method=usual))
        if is_text:
            valid = ["vocabulary", "hash"]
        else:
            valid = ["z_score", "min_max", "log", "none", *([] if feature.shape else ["buckets", "vocabulary"])]
        if own.method not in valid:
            kind = "a vector" if feature.shape else f"read as {feature.type}"
            raise ConfigError(
                f"features.columns.{feature.name}: {own.method} does not apply, as it is {kind}. "
                f"Choose {listing(valid)}, or set its type in data.columns."
            )
    return methods


def suits_classification(label: Feature, distinct: list[Any]) -> bool:
    if label.shape or label.type in ("date", "time"):
        return False
    is_few = len(distinct) <= _MOST_INTEGER_CLASSES
    return label.type == "text" or (is_few and all(float(value).is_integer() for value in distinct))


def _fit_label(feature: Feature, task: str | None, summary: Summary, slots: Slots) -> Label:
    name, tally = feature.name, summary.tallies.get(feature.name)
    if task == "regression" and feature.type == "text":
        raise DataError(
            f"The label {name!r} is read as text, so regression cannot predict it. Set its type in data.columns."
        )
    if task == "classification" and feature.shape:
        raise DataError(f"The label {name!r} is a vector, which only regression can predict. Leave out --task.")
    values: list[Any] = sorted(tally.counts()) if tally else []
    if task == "regression" or (task is None and not suits_classification(feature, values)):
        moments = summary.moments(slots, name)
        if (moments.low == moments.high).all():
            events.warn(
                f"The label {name!r} is {moments.low[0]:g} in every training row, so there is nothing to learn."
            )
        flag = "" if task or feature.shape else " (--task classification changes it)"
        events.note(f"Task: regression on {name!r}{flag}.")
        return Label(feature, "regression", [], moments.mean.tolist(), _nonzero(moments.deviation).tolist())
    if not (tally and tally.is_exact):
        raise DataError(
            f"The label {name!r} has over {_MOST_CLASSES:,} classes. Check data.label, or use --task regression."
        )
    if len(values) < 2:
        raise DataError(
            f"The label {name!r} is {listing(map(repr, values)) or 'blank'} in every training row, "
            "and a classifier needs two classes. "
            "Check data.label and the split."
        )
    if len(values) * 2 > summary.rows > 40:
        events.warn(
            f"The label {name!r} has {len(values):,} classes in {summary.rows:,} rows. Check that it is a category."
        )
    if feature.type == "float" and all(value.is_integer() for value in values):
        values = [int(value) for value in values]
    if feature.type == "text":
        _warn_of_look_alikes(name, values)
    label = Label(feature, "binary" if len(values) == 2 else "multi-class", values)
    flag = "" if task or feature.type == "text" else " (--task regression changes it)"
    events.note(f"Task: {label.task} classification of {name!r} into {listing(label.class_names, 10)}{flag}.")
    return label


def _warn_of_look_alikes(name: str, values: Collection[Any]) -> None:
    """Categories that differ only in letter case, a final point or how letters are stored may be meant as one."""
    first: dict[str, str] = {}
    for value in sorted(values) if len(values) <= 1000 else ():
        other = first.setdefault(names.folded(value).removesuffix("."), value)
        if other != value and len(value) > 1:
            events.warn(
                f"In {name!r}, {other!a} and {value!a} count as different. If they mean the same, mend the data."
            )
            return


def _nonzero(scales: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(scales) & (scales > 0), scales, 1.0)


def _fit_numbers(
    feature: Feature, method: Any, summary: Summary, slots: Slots, doubts: dict[str, list[str]]
) -> list[Number]:
    own = summary.moments(slots, feature.name)
    moments: Moments = summary.logs[feature.name] if method == "log" else own
    if own.infinite.any():
        doubts["Infinite values count as missing in {}."].append(feature.name)
    if not own.count.any():
        doubts["No training row has a value in {}, so the model leaves it out."].append(feature.name)
        return []
    if (own.low >= own.high).all() and (own.count == summary.rows).all():
        doubts["Every training row has the same value in {}, so the model leaves it out."].append(feature.name)
        return []
    if len(feature.shape) > 1:  # An image has one scale: a corner that is nearly always blank must not be blown up.
        moments = moments.pooled()
    fills = np.sign(moments.mean) * np.expm1(np.abs(moments.mean)) if method == "log" else moments.mean
    means, scales = {
        "none": (np.zeros(feature.size), np.ones(feature.size)),
        "min_max": (np.where(moments.count > 0, moments.low, 0), moments.high - moments.low),
    }.get(method, (moments.mean, moments.deviation))
    constants = zip(fills.tolist(), means.tolist(), _nonzero(scales).tolist(), strict=True)
    numbers = [Number(feature.name, element, method, *values) for element, values in enumerate(constants)]
    return numbers + [
        Number(feature.name, int(element), "is_missing") for element in np.flatnonzero(own.count < summary.rows)
    ]


def _fit_category(
    feature: Feature, own: FeatureOptions, summary: Summary, options: TransformOptions, doubts: dict[str, list[str]]
) -> list[Category]:
    name = feature.name
    if own.method == "hash":
        return [Category(name, "hash", own.size or 1000)]
    if own.method == "buckets":
        sample, count = np.concatenate([np.empty(0), *summary.samples[name]]), own.size or 10
        bounds = np.quantile(sample, np.arange(1, count) / count, method="higher") if len(sample) else np.zeros(1)
        bounds = np.unique(bounds.astype(np.float32))
        return [Category(name, "buckets", len(bounds) + 1, bounds.tolist())]
    counts = summary.tallies[name].counts()
    least = options.min_count or (1 if len(counts) <= 100 else 5)
    commonest = sorted((value for value in counts if counts[value] >= least), key=lambda value: (-counts[value], value))
    values: list[Any] = commonest[: own.size or options.max_vocabulary]
    if not values:
        doubts["Hardly any value repeats in {}, so the model leaves it out (features.min_count)."].append(name)
        return []
    if len(counts) == 1 and counts[values[0]] == summary.rows:
        doubts["Every training row has the same value in {}, so the model leaves it out."].append(name)
        return []
    if feature.type == "text":
        _warn_of_look_alikes(name, counts)
    else:
        values = sorted(values)
        if len(np.unique(np.array(values, np.float32))) < len(values):
            raise DataError(
                f"The codes in {name!r} are too long to tell apart as float32. Set data.columns.{name} to text."
            )
    return [Category(name, "vocabulary", len(values), values)]
