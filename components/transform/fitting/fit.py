"""Fits the preprocessing on the training split: which columns are inputs, and each one's method and constants."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...formats.examples import ExamplesMetadata
from ...formats.preprocessing import JSON_LIST, CategoricalInput, Preprocessing, SampleWeight, assign_embedding_rows
from ...formats.weights import WarmStartWeights
from ...records.features import Feature
from ...records.rows import Slots, concatenate_rows
from ...system import events
from ...system.errors import ConfigError, DataError
from ...system.wording import counted, format_list
from ...tables import names
from ...workers.tasks import Workers
from ..options import FeatureOptions, TransformOptions, user_function
from .analysis import TrainingSummary, analyze_training_split
from .columns import ColumnFitter
from .inputs import choose_inputs, choose_methods
from .labels import fit_label, with_sign
from .large_vocabularies import LargeVocabularies
from .log_link import offset_feature, with_log_link, with_offset
from .profiles import fit_profiles
from .rounding import fit_dtypes
from .sample import TrainingSample, holds_lists
from .text_checks import check_text_columns
from .warm_start import inherit_preprocessing

if TYPE_CHECKING:
    from .bags import BagFitter


@dataclass(frozen=True)
class TargetSpec:
    """What is to be predicted, from the config's other sections than `features`."""

    labels: Sequence[str]
    task: str | None = None
    classes: Sequence[Any] = ()
    weight: str | None = None  # The column that says how much each row counts.
    start_from: str | None = None  # An earlier model's weights.csv, whose preprocessing is kept.
    time: str | None = None  # The column of a split by time.
    power: float | None = None  # The Tweedie power of a loss with a log link.
    offset: str | None = None  # The column of exposures, which needs a `power`.


def fit_preprocessing(
    examples_folder: str, table: ExamplesMetadata, target: TargetSpec, options: TransformOptions, workers: Workers
) -> Preprocessing:
    """Reads the training split once, and returns every constant of the transform.

    With a user's own `preprocessing_fn`, only the labels and the means that fill missing numbers are fitted here.
    """
    earlier = None
    if target.start_from:
        earlier = WarmStartWeights(target.start_from).preprocessing()
    offset = None
    if target.offset:
        offset = names.find(target.offset, [feature.name for feature in table.features]) or target.offset
    has_same_link = earlier and earlier.has_link(bool(target.power), offset)
    if earlier and has_same_link and not (earlier.is_custom or options.preprocessing_fn):
        return _fit_warm_start(earlier, examples_folder, table, target, options, workers)
    return _fit_afresh(examples_folder, table, target, options, workers)


def _fit_warm_start(
    earlier: Preprocessing,
    examples_folder: str,
    table: ExamplesMetadata,
    target: TargetSpec,
    options: TransformOptions,
    workers: Workers,
) -> Preprocessing:
    """Keeps the `earlier` constants. Only the labels, the weight and the integers' ranges are measured again."""
    features = {feature.name: feature for feature in table.features}
    labels = _label_features(features, target)
    weight = _weight_feature(features, labels, target)
    targets = _labels_and_weight(labels, weight)
    not_inputs = options.left_out(features) | {feature.name for feature in targets}
    usable = {name: feature for name, feature in features.items() if name not in not_inputs}
    integers = [feature for feature in usable.values() if feature.type == "integer" and not feature.is_list]

    to_read = [*targets, *integers]
    offset = offset_feature(target.offset, features, labels, options)
    if offset:
        usable[offset.name] = offset
        to_read.append(offset)
    slots = Slots(list({feature.name: feature for feature in to_read}.values()))
    summary = analyze_training_split(examples_folder, table, slots, labels, target.task, {}, options, workers)
    fitted = inherit_preprocessing(earlier, usable, labels, target.task, summary, slots)
    fitted.spellings = table.spellings
    fitted.weight = _fit_weight(weight, summary, slots)
    fitted = _with_ranges(fitted, target, summary, slots)
    fitted.dtypes = fit_dtypes(fitted, summary, slots)
    return fitted


def _fit_afresh(
    examples_folder: str, table: ExamplesMetadata, target: TargetSpec, options: TransformOptions, workers: Workers
) -> Preprocessing:
    features = {feature.name: feature for feature in table.features}
    labels = _label_features(features, target)
    weight = _weight_feature(features, labels, target)
    function = user_function(options)
    offset = offset_feature(target.offset, features, labels, options)
    inputs = [feature for feature in choose_inputs(features, labels, weight, options) if feature != offset]
    if not inputs:
        raise DataError("No column besides model.offset is left to learn from. Check data.drop and features.exclude.")
    methods: dict[str, FeatureOptions] = {}
    filled: list[Feature] = []  # The numeric inputs of a user's function.
    time = None
    if function:
        filled = [feature for feature in inputs if feature.slot_kind != "bytes"]
    else:
        methods = choose_methods(inputs, options)
        if target.time and options.time:
            time = names.find(target.time, features)
    task = "classification" if target.classes else target.task

    to_read = [feature.name for feature in (*_labels_and_weight(labels, weight), *filled)] + list(methods)
    if time:
        to_read.append(time)
    if offset:
        to_read.append(offset.name)
    slots = Slots([features[name] for name in dict.fromkeys(to_read)])
    summary = analyze_training_split(examples_folder, table, slots, labels, task, methods, options, workers)

    configured = {names.find(name, methods) or name for name in options.columns}
    label_names = [label.name for label in labels]
    check_text_columns(examples_folder, summary, slots, label_names, methods.keys() - configured, task)
    fitted_labels = [fit_label(label, task, target.classes, summary, slots) for label in labels]
    table_rows = sum(split.rows for split in table.splits.values())
    sample = TrainingSample(concatenate_rows(summary.sample, slots), slots, fitted_labels, table_rows)
    columns = ColumnFitter(summary, sample, options, time)
    large = LargeVocabularies(examples_folder, table, summary, sample, options, workers)
    bags = _fit_columns(columns, large, sample, methods, configured, options)
    _report_columns(columns)
    _warn_of_label_leakage(columns, sample)

    fitted = Preprocessing(
        inputs=inputs,
        label=fitted_labels[0],
        further_labels=fitted_labels[1:],
        numbers=columns.numbers,
        categories=assign_embedding_rows([_matchable(category, sample, options) for category in columns.categories]),
        bags=bags.bags,
        lists=bags.list_formats,
        spellings=table.spellings,
        weight=_fit_weight(weight, summary, slots),
        fills={feature.name: summary.moments(slots, feature.name).mean.tolist() for feature in filled},
        matches_loosely=not function,
    )
    if function:  # Which inputs it needs shows only once it is traced.
        fitted.user_code_sha256 = function.sha256()
        fitted.lists = {feature.name: JSON_LIST for feature in inputs if feature.is_list}
    else:
        fitted = fitted.with_only_inputs(fitted.used)
    if offset:
        fitted = with_offset(fitted, offset, summary, slots)
    fitted = _with_ranges(fitted, target, summary, slots)
    fitted.dtypes = fit_dtypes(fitted, summary, slots)
    fitted.profiles = fit_profiles(fitted, summary, sample)
    return fitted


def _with_ranges(fitted: Preprocessing, target: TargetSpec, summary: TrainingSummary, slots: Slots) -> Preprocessing:
    """Adds what keeps each label's predictions in its range: its sign, and any log link."""
    labels = [with_sign(label, summary, slots) for label in fitted.labels]
    if target.power:
        labels = [with_log_link(label, target.power, fitted.offset, summary, slots) for label in labels]
    return fitted.with_labels(labels)


def _label_features(features: Mapping[str, Feature], target: TargetSpec) -> list[Feature]:
    labels = [features[names.require(name, features, "data.label")] for name in target.labels]
    for label in labels:
        if holds_lists(label):
            kind = "texts" if label.type == "text" else "varying length"
            raise DataError(f"The label {label.name!r} is a list of {kind}. Choose a single category, or numbers.")
    return labels


def _weight_feature(features: Mapping[str, Feature], labels: list[Feature], target: TargetSpec) -> Feature | None:
    if not target.weight:
        return None
    weight = features[names.require(target.weight, features, "train.sample_weight")]
    if weight.slot_kind == "bytes" or weight.shape or weight in labels:
        raise ConfigError(f"train.sample_weight: {target.weight!r} should be a column of numbers, and not the label.")
    return weight


def _labels_and_weight(labels: list[Feature], weight: Feature | None) -> list[Feature]:
    if weight:
        return [*labels, weight]
    return labels


def _fit_weight(weight: Feature | None, summary: TrainingSummary, slots: Slots) -> SampleWeight | None:
    if not weight:
        return None
    moments = summary.moments(slots, weight.name)
    missing_rows = summary.rows - int(moments.count[0])
    if missing_rows:
        problem = f"has no number in {counted(missing_rows, 'training row')}"
    elif moments.low[0] < 0 or not moments.mean[0]:
        problem = f"goes down to {moments.low[0]:g}"
    else:
        return SampleWeight(weight, float(moments.mean[0]))
    raise DataError(f"The sample weight {weight.name!r} {problem}. Give every row a weight of 0 or more, not all 0.")


def _fit_columns(
    columns: ColumnFitter,
    large: LargeVocabularies,
    sample: TrainingSample,
    methods: dict[str, FeatureOptions],
    configured: Collection[str],
    options: TransformOptions,
) -> "BagFitter":
    """Fits the text and list columns, which it returns, and then the others into `columns`.

    A column whose values hardly repeat, such as an id, is left out unless it is `configured` in `features.columns`.
    """
    from .bags import BagFitter  # It loads TensorFlow.

    features = sample.slots.by_name
    reasons = {name: sample.why_uninformative(features[name]) for name in methods if name not in configured}
    mostly_unique = [name for name, reason in reasons.items() if reason]
    bags = BagFitter(sample, options, columns)
    bags.fit(methods, configured, mostly_unique)

    plain = {name: column for name, column in methods.items() if name not in bags.handled}
    ids, limit = large.fit(plain, mostly_unique)
    dropped = [name for name in mostly_unique if name in plain and name not in ids]
    if len(dropped) == len(methods):  # Then a running number is all that the user can have meant to learn from.
        dropped = [name for name in dropped if features[name].type == "text"]
    for name in dropped:
        reason = bags.not_prose_reasons.get(name, reasons[name])
        events.note(f"{name!r} is no model input: it looks like {reason} (features.columns keeps it).")
    columns.fit({name: column for name, column in plain.items() if name not in dropped}, ids, limit)

    positions = {name: position for position, name in enumerate(methods)}
    columns.numbers.sort(key=lambda number: positions[number.feature])
    if methods and not (columns.numbers or columns.categories or bags.bags):
        raise DataError("No column is left to learn from. Add a column of numbers, repeated categories or text.")
    return bags


def _matchable(category: CategoricalInput, sample: TrainingSample, options: TransformOptions) -> CategoricalInput:
    """Gives a hashed category the fingerprints that loose matching needs. A vocabulary has its values for that."""
    if category.method != "hash":
        return category
    from .hashing import with_fingerprints  # It loads TensorFlow.

    return with_fingerprints(category, sample, options.base_vocabulary)


def _report_columns(columns: ColumnFitter) -> None:
    """Shows the fitter's warnings, and which columns got which method."""
    for template, feature_names in columns.warnings.items():
        events.warn(template.format(format_list(map(repr, feature_names))))
    titles_by_method = defaultdict[str, list[str]](list)
    for number in columns.numbers:
        if number.method != "is_missing":
            titles_by_method[number.method].append(number.feature)
    for category in columns.categories:
        method = "calendar" if category.part else category.method
        titles_by_method[method].append(category.title)
    for method_name, titles in titles_by_method.items():
        events.note(f"{method_name}: {format_list(dict.fromkeys(titles))}")
    if columns.clipped:
        events.note(f"Outliers are clipped in {format_list(dict.fromkeys(columns.clipped))}.")


def _warn_of_label_leakage(columns: ColumnFitter, sample: TrainingSample) -> None:
    used = [number.feature for number in columns.numbers] + [category.feature for category in columns.categories]
    for name in dict.fromkeys(used):
        for label in sample.leaked_labels(sample.slots.by_name[name]):
            events.warn(
                f"{name!r} alone predicts {label!r} almost perfectly, so it may leak the label. "
                "If it is unknown when you predict, add it to features.exclude."
            )
