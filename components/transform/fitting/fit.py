"""Fits the preprocessing on the training split: which columns are inputs, and each one's method and constants."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ...formats.examples import ExamplesMetadata
from ...formats.preprocessing import JSON_LIST, NumericInput, Preprocessing, SampleWeight, assign_embedding_rows
from ...formats.weights import WarmStartWeights
from ...records.features import Feature
from ...system import events
from ...system.errors import DataError
from ...system.wording import counted, format_list
from ...tables import names
from ...workers.tasks import Workers
from ..options import FeatureOptions, TransformOptions, user_function
from .analysis import TrainingData, TrainingSummary
from .columns import ColumnFitter
from .inputs import TargetColumns, choose_inputs, choose_methods, find_targets
from .labels import fit_label, positive_means, with_log_link, with_sign
from .large_vocabularies import fit_large_vocabularies
from .profiles import fit_profiles
from .rounding import fit_dtypes
from .sample import TrainingSample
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
    target = replace(target, time=target.time or table.time)
    options = without_group_id(options, target, table)
    features = {feature.name: feature for feature in table.features}
    columns = find_targets(features, target.labels, target.weight, target.offset, options)
    data = TrainingData(examples_folder, table, options, workers)
    earlier = None
    if target.start_from and not options.preprocessing_fn:
        earlier = WarmStartWeights(target.start_from).preprocessing()
    if earlier and not earlier.is_custom and earlier.has_link(bool(target.power), columns.offset_name):
        # Only the labels, the weight and the integers' ranges are measured again.
        not_inputs = options.left_out(features).union(columns.roles) - {columns.offset_name}
        usable = {name: feature for name, feature in features.items() if name not in not_inputs}
        integers = [feature for feature in usable.values() if feature.type == "integer" and not feature.is_list]
        summary = data.summarize(columns.labels, [*columns.factors, *integers], {}, target.task)
        fitted = inherit_preprocessing(earlier, usable, columns.labels, target.task, summary)
    else:
        fitted, summary = _fit_afresh(data, features, columns, target)

    labels = [with_sign(label, summary) for label in fitted.labels]
    if target.power:
        labels = [with_log_link(label, target.power, fitted.offset, summary) for label in labels]
    fitted = fitted.with_labels(labels)
    fitted.spellings = table.spellings
    fitted.weight = _fit_weight(columns.weight, summary)
    fitted.dtypes = fit_dtypes(fitted, summary)
    return fitted


def without_group_id(options: TransformOptions, target: TargetSpec, table: ExamplesMetadata) -> TransformOptions:
    """Excludes the column whose groups the split held out, unless it is configured or is the only input.

    Every new group has an id that training never saw, so a model could only memorize the old ids.
    """
    if not table.group_id or options.preprocessing_fn or target.start_from:
        return options
    usable = [feature.name for feature in table.features if not feature.unused]
    not_inputs = {names.find(name, usable) for name in target.labels}
    not_inputs |= options.left_out([feature.name for feature in table.features])
    is_configured = names.find(table.group_id, [*options.columns, *options.include])
    is_only_input = set(usable) - not_inputs == {table.group_id}
    if is_configured or is_only_input or table.group_id in not_inputs:
        return options
    events.note(f"{table.group_id!r} is no model input: it names the held-out groups (features.columns keeps it).")
    return options.model_copy(update={"exclude": [*options.exclude, table.group_id]})


def _fit_afresh(
    data: TrainingData, features: Mapping[str, Feature], targets: TargetColumns, target: TargetSpec
) -> tuple[Preprocessing, TrainingSummary]:
    options = data.options
    function = user_function(options)
    inputs = choose_inputs(features, targets, options)
    methods: dict[str, FeatureOptions] = {}
    time = None
    if function:
        measured = [feature for feature in inputs if feature.slot_kind != "bytes"]
    else:
        measured = list(inputs)
        methods = choose_methods(inputs, options)
        if target.time and options.time:
            time = names.find(target.time, features)
    if time:
        measured.append(features[time])
    task = "classification" if target.classes else target.task
    summary = data.summarize(targets.labels, [*targets.factors, *measured], methods, task)

    configured = {names.find(name, methods) or name for name in options.columns}
    check_text_columns(data, summary, targets.labels, methods.keys() - configured, task)
    labels = [fit_label(label, task, target.classes, summary) for label in targets.labels]
    sample = TrainingSample(summary.sample, summary.slots, labels, data.table.whole.rows)
    columns = ColumnFitter(summary, sample, options, time)
    bags = _fit_columns(data, summary, sample, columns, methods, configured)
    _report_columns(columns, sample)

    fitted = Preprocessing(
        inputs=inputs,
        label=labels[0],
        further_labels=labels[1:],
        numbers=columns.numbers,
        categories=assign_embedding_rows(columns.categories),
        bags=bags.bags,
        lists=bags.list_formats,
        matches_loosely=not function,
    )
    if function:  # Which inputs it needs shows only once it is traced.
        fitted.user_code_sha256 = function.sha256()
        fitted.lists = {feature.name: JSON_LIST for feature in inputs if feature.is_list}
        fitted.fills = {feature.name: summary.moments(feature.name).mean.tolist() for feature in measured}
    else:
        fitted = fitted.with_only_inputs(fitted.used)
    if targets.offset:  # The exposure, over its training mean, is the last of the numbers.
        mean = float(positive_means(summary, targets.offset.name)[0])
        fitted.inputs.append(targets.offset)
        fitted.numbers.append(NumericInput(targets.offset.name, 0, "offset", fill=mean, scale=mean))
    fitted.profiles = fit_profiles(fitted, summary, columns.unknown_shares)
    return fitted, summary


def _fit_weight(weight: Feature | None, summary: TrainingSummary) -> SampleWeight | None:
    if not weight:
        return None
    moments = summary.moments(weight.name)
    missing_rows = summary.rows - int(moments.count[0])
    if missing_rows:
        problem = f"has no number in {counted(missing_rows, 'training row')}"
    elif moments.low[0] < 0 or not moments.mean[0]:
        problem = f"goes down to {moments.low[0]:g}"
    else:
        return SampleWeight(weight, float(moments.mean[0]))
    raise DataError(f"The sample weight {weight.name!r} {problem}. Give every row a weight of 0 or more, not all 0.")


def _fit_columns(
    data: TrainingData,
    summary: TrainingSummary,
    sample: TrainingSample,
    columns: ColumnFitter,
    methods: dict[str, FeatureOptions],
    configured: Collection[str],
) -> "BagFitter":
    """Fits the text and list columns, which it returns, and then the others into `columns`.

    A column whose values hardly repeat, such as an id, is left out unless it is `configured` in `features.columns`.
    """
    from .bags import BagFitter  # It loads TensorFlow.

    features = sample.slots.by_name
    reasons = {name: sample.why_uninformative(features[name]) for name in methods if name not in configured}
    mostly_unique = [name for name, reason in reasons.items() if reason]
    bags = BagFitter(sample, data.options, columns)
    bags.fit(methods, configured, mostly_unique)

    plain = {name: column for name, column in methods.items() if name not in bags.handled}
    ids, limit = fit_large_vocabularies(data, summary, sample, plain, mostly_unique)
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


def _report_columns(columns: ColumnFitter, sample: TrainingSample) -> None:
    """Shows the fitter's warnings, which columns got which method, and which may leak the label."""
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
    used = [number.feature for number in columns.numbers] + [category.feature for category in columns.categories]
    for name in dict.fromkeys(used):
        for label in sample.leaked_labels(sample.slots.by_name[name]):
            events.warn(
                f"{name!r} alone predicts {label!r} almost perfectly, so it may leak the label. "
                "If it is unknown when you predict, add it to features.exclude."
            )
