"""Fits the preprocessing on the training split: which columns are inputs, and each one's method and constants."""

import dataclasses
import functools
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...formats.examples import ExamplesMetadata
from ...formats.preprocessing import (
    JSON_LIST,
    CategoricalInput,
    FittedLabel,
    Preprocessing,
    SampleWeight,
    assign_embedding_rows,
)
from ...formats.weights import WarmStartWeights
from ...records.features import Feature
from ...records.reading import read_rows
from ...records.rows import Slots, binary_buffers, concatenate_rows
from ...storage import files
from ...system import events
from ...system.errors import ConfigError, DataError
from ...system.wording import counted, format_list
from ...tables import names
from ...workers.tasks import Workers
from ..options import POOLED, FeatureOptions, TransformOptions, user_function
from .analysis import AnalyzeShard, TrainingSummary
from .columns import ColumnFitter
from .labels import MOST_CLASSES, fit_label
from .profiles import fit_profiles
from .rounding import fit_dtypes
from .sample import TrainingSample, holds_lists
from .text_checks import check_text_columns
from .warm_start import inherit

if TYPE_CHECKING:
    from .bags import BagFitter

_SAMPLE_ROWS, _SAMPLE_VALUES, _SAMPLE_BYTES = 100_000, 3_000_000, 50_000_000


@dataclass(frozen=True)
class TargetSpec:
    """What is to be predicted."""

    labels: Sequence[str]
    task: str | None = None
    classes: Sequence[Any] = ()
    weight: str | None = None  # The column that says how much each row counts.
    start_from: str | None = None
    time: str | None = None  # The column of a split by time.


def fit_preprocessing(
    examples: str, table: ExamplesMetadata, goal: TargetSpec, options: TransformOptions, workers: Workers
) -> Preprocessing:
    """With a user's own function, only the labels are fitted here."""
    everything = {feature.name: feature for feature in table.features}
    targets, weights = _goal_features(everything, goal)
    analyse = functools.partial(_analyse, examples, table, targets, options, workers)

    earlier = WarmStartWeights(goal.start_from).preprocessing() if goal.start_from else None
    if earlier and not (earlier.is_custom or options.preprocessing_fn):
        taken = {
            *(one.name for one in (*targets, *weights)),
            *(names.find(name, everything) for name in options.exclude),
        }
        usable = {name: feature for name, feature in everything.items() if name not in taken}
        integers = [feature for feature in usable.values() if feature.type == "integer" and not feature.is_list]
        summary = analyse(slots := Slots([*targets, *weights, *integers]), goal.task, {})
        kept = inherit(earlier, usable, targets, goal.task, summary, slots)
        kept.spellings, kept.weight = table.spellings, _fit_weight(weights, summary, slots)
        kept.dtypes = fit_dtypes(kept, summary, slots)
        return kept.with_labels([_with_sign(label, summary, slots) for label in kept.labels])

    function, inputs = user_function(options), _choose_inputs(everything, targets, weights, options)
    methods = {} if function else _choose_methods(inputs, options)
    filled = [feature for feature in inputs if function and feature.slot_kind != "bytes"]

    time = names.find(goal.time, everything) if goal.time and options.time and not function else None
    read = dict.fromkeys([*(one.name for one in (*targets, *weights, *filled)), *methods, *filter(None, [time])])
    slots = Slots([everything[name] for name in read])
    task = "classification" if goal.classes else goal.task
    summary = analyse(slots, task, methods)
    asked = {names.find(name, methods) for name in options.columns}
    check_text_columns(examples, summary, slots, [target.name for target in targets], methods.keys() - asked, task)
    labels = [fit_label(target, task, goal.classes, summary, slots) for target in targets]

    sample = TrainingSample(
        concatenate_rows(summary.sample, slots), slots, labels, sum(part.rows for part in table.splits.values())
    )
    columns = ColumnFitter(summary, sample, options, time)
    bags = _fit_columns(columns, sample, methods, options)
    _report(columns, sample)

    fitted = Preprocessing(
        inputs=inputs,
        label=labels[0],
        numbers=columns.numbers,
        categories=assign_embedding_rows([_matching(category, sample, options) for category in columns.categories]),
        spellings=table.spellings,
        user_code_sha256=function.sha256() if function else "",
        further_labels=labels[1:],
        weight=_fit_weight(weights, summary, slots),
        fills={feature.name: summary.moments(slots, feature.name).mean.tolist() for feature in filled},
        bags=bags.bags,
        lists={feature.name: JSON_LIST for feature in inputs if feature.is_list} if function else bags.forms,
        matches_loosely=not function,
    )
    if not function:  # Which inputs a user's function needs shows once it is traced.
        fitted = fitted.with_only_inputs(fitted.used)
    fitted.dtypes = fit_dtypes(fitted, summary, slots)
    fitted.profiles = fit_profiles(fitted, summary, sample)
    return fitted.with_labels([_with_sign(label, summary, slots) for label in fitted.labels])


def _with_sign(label: FittedLabel, summary: TrainingSummary, slots: Slots) -> FittedLabel:
    """Notes whether the label is never negative. One that was negative before a warm start may be so again."""
    is_amount = label.task == "regression" and label.feature.type != "date"  # A date's zero, 1970, is no limit.
    if not is_amount or label.never_negative is False:
        return label
    lowest = summary.moments(slots, label.feature.name).low.min()
    return dataclasses.replace(label, never_negative=bool(lowest >= 0))


def _matching(category: CategoricalInput, sample: TrainingSample, options: TransformOptions) -> CategoricalInput:
    """With what it needs to match a nearly alike value. A vocabulary has that already."""
    if category.method != "hash":
        return category
    from .hashing import with_fingerprints  # It loads TensorFlow.

    return with_fingerprints(category, sample, options.max_vocabulary)


def _goal_features(everything: dict[str, Feature], goal: TargetSpec) -> tuple[list[Feature], list[Feature]]:
    """The labels, and the sample weight if there is one."""
    targets = [everything[names.require(label, everything, "data.label")] for label in goal.labels]
    for target in filter(holds_lists, targets):
        kind = "texts" if target.type == "text" else "varying length"
        raise DataError(f"The label {target.name!r} is a list of {kind}. Choose a single category, or numbers.")
    weights = [everything[names.require(goal.weight, everything, "train.sample_weight")]] if goal.weight else []
    if any(weight.slot_kind == "bytes" or weight.shape or weight in targets for weight in weights):
        raise ConfigError(f"train.sample_weight: {goal.weight!r} should be a column of numbers, and not the label.")
    return targets, weights


def _fit_columns(
    columns: ColumnFitter, sample: TrainingSample, methods: dict[str, FeatureOptions], options: TransformOptions
) -> "BagFitter":
    """Fits `columns`, and returns the bags. A column that is useless gets neither."""
    from .bags import BagFitter  # It loads TensorFlow.

    features, asked = sample.slots.by_name, {names.find(name, methods) or name for name in options.columns}
    distinct = {
        name: why for name in methods if name not in asked and (why := sample.why_uninformative(features[name]))
    }
    bags = BagFitter(sample, options, columns)
    bags.fit(methods, asked, distinct)
    useless = {name: why for name, why in distinct.items() if name not in bags.taken}
    if len(useless) == len(methods):  # Then a running number is all that the user can have meant to learn from.
        useless = {name: why for name, why in useless.items() if features[name].type == "text"}
    for name, why in useless.items():
        events.note(
            f"{name!r} is no model input: it looks like {bags.reasons.get(name, why)} (features.columns keeps it)."
        )
    columns.fit({name: own for name, own in methods.items() if name not in useless and name not in bags.taken})
    order = {name: at for at, name in enumerate(methods)}
    columns.numbers.sort(key=lambda number: order[number.feature])
    used = {part.feature for parts in (columns.numbers, columns.categories, bags.bags) for part in parts}
    if methods and not used:
        raise DataError("No column is left to learn from. Add a column of numbers, repeated categories or text.")
    return bags


def _analyse(
    examples: str,
    table: ExamplesMetadata,
    targets: list[Feature],
    options: TransformOptions,
    workers: Workers,
    slots: Slots,
    task: str | None,
    methods: dict[str, FeatureOptions],
) -> TrainingSummary:
    tallied = {
        name: 4 * max(own.size or options.max_vocabulary, 1000)
        for name, own in methods.items()
        if own.method == "vocabulary"
    }
    tallied |= {target.name: MOST_CLASSES for target in targets if not target.shape and task != "regression"}
    train, labels = table.splits["train"], [target.name for target in targets]
    paths = [os.path.join(examples, shard.path) for shard in train.shards]
    most = min(_SAMPLE_ROWS, _SAMPLE_VALUES / sum(slots.totals.values()))
    if slots.totals["bytes"]:  # Long texts must not fill the memory. A few rows show how long they are.
        first = next((rows for path in paths for rows in read_rows(path, slots) if len(rows)), None)
        row_bytes = 1 + int(binary_buffers(first.texts)[0][-1]) / len(first) if first else 1
        most = min(most, max(1000, _SAMPLE_BYTES / row_bytes))
    logged = [name for name, own in methods.items() if own.method == "log"]
    work = AnalyzeShard(slots, labels, logged, tallied, most / max(train.rows, 1))
    summaries = workers.map(
        "Analysing", work, [(path, index) for index, path in enumerate(paths)], [files.size(path) for path in paths]
    )
    summary = next(summaries)
    for other in summaries:
        summary.merge(other)
    if not summary.rows:
        raise DataError(
            f"No training row has a value in the label {' and '.join(map(repr, labels))}. "
            "Check data.label and data.missing."
        )
    return summary


def _choose_inputs(
    everything: dict[str, Feature], labels: list[Feature], weights: list[Feature], options: TransformOptions
) -> list[Feature]:
    excluded = {names.require(name, everything, "features.exclude") for name in options.exclude}
    asked = {names.require(name, everything, "features.columns") for name in options.columns}
    for role, features in (("label", labels), ("sample weight", weights)):
        if taken := [feature.name for feature in features if feature.name in asked]:
            raise ConfigError(f"features.columns: {taken[0]!r} is the {role}, and no model input. Remove it there.")
        excluded |= {feature.name for feature in features}
    inputs = []
    for feature in everything.values():
        is_off = holds_lists(feature) and not (options.lists or options.preprocessing_fn)
        reason = "" if feature.name in asked else "a list, and features.lists is false" if is_off else feature.unused
        if feature.name in excluded:
            continue
        if reason:
            events.note(f"{feature.name!r} is no model input: it is {reason}.")
        else:
            inputs.append(feature)
    if not inputs:
        raise DataError(
            f"The table has no column to learn {labels[0].name!r} from. Check data.delimiter, "
            "data.drop and features.exclude."
        )
    return inputs


def _choose_methods(inputs: list[Feature], options: TransformOptions) -> dict[str, FeatureOptions]:
    known = [feature.name for feature in inputs]
    asked = {names.find(name, known): own for name, own in options.columns.items()}
    methods = {}
    for feature in inputs:
        is_text = feature.type == "text"
        usual = options.categories if is_text else options.numbers or "auto"
        if feature.shape and usual == "buckets":
            usual = "z_score"
        usual = "auto" if holds_lists(feature) else usual
        own = methods[feature.name] = asked.get(feature.name, FeatureOptions(method=usual))
        if holds_lists(feature):
            valid = ["auto", *(POOLED if is_text else POOLED[1:])]
        elif is_text:
            valid = ["vocabulary", "hash", *POOLED]
        else:
            valid = ["auto", "z_score", "min_max", "log", "none"]
            valid += ["bag", "summary"] if feature.shape else ["buckets", "vocabulary"]
        if own.method not in valid:
            kind = "a list" if holds_lists(feature) else "a vector" if feature.shape else f"read as {feature.type}"
            raise ConfigError(
                f"features.columns.{feature.name}: {own.method} does not apply, as it is {kind}. "
                f"Choose {format_list(valid)}, or set its type in data.columns."
            )
    return methods


def _fit_weight(weights: list[Feature], summary: TrainingSummary, slots: Slots) -> SampleWeight | None:
    if not weights:
        return None
    (feature,) = weights
    moments = summary.moments(slots, feature.name)
    if lacking := summary.rows - int(moments.count[0]):
        problem = f"has no number in {counted(lacking, 'training row')}"
    elif moments.low[0] < 0 or not moments.mean[0]:
        problem = f"goes down to {moments.low[0]:g}"
    else:
        return SampleWeight(feature, float(moments.mean[0]))
    raise DataError(f"The sample weight {feature.name!r} {problem}. Give every row a weight of 0 or more, not all 0.")


def _report(columns: ColumnFitter, sample: TrainingSample) -> None:
    for doubt, features in columns.doubts.items():
        events.warn(doubt.format(format_list(map(repr, features))))
    by_method: dict[str, dict[str, None]] = defaultdict(dict)
    for number in columns.numbers:
        if number.method != "is_missing":
            by_method[number.method][number.feature] = None
    for category in columns.categories:
        by_method["calendar" if category.part else category.method][category.title] = None
    for method, used in by_method.items():
        events.note(f"{method}: {format_list(used)}")
    if columns.clipped:
        events.note(f"Outliers are clipped in {format_list(dict.fromkeys(columns.clipped))}.")
    for name in dict.fromkeys(part.feature for part in (*columns.numbers, *columns.categories)):  # type: ignore[attr-defined]
        for label in sample.leaked_labels(sample.slots.by_name[name]):
            events.warn(
                f"{name!r} alone predicts {label!r} almost perfectly, so it may leak the label. "
                "If it is unknown when you predict, add it to features.exclude."
            )
