"""Chooses from the config and the columns' types which features are labels or inputs, and each input's method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...records.features import Feature
from ...system import events
from ...system.errors import ConfigError, DataError
from ...system.wording import format_list
from ...tables import names
from ..options import LIST_METHODS, TOKEN_AND_LIST_METHODS, FeatureOptions, TransformOptions
from .sample import holds_lists


@dataclass(frozen=True)
class TargetColumns:
    """The features that are not for the model to learn from."""

    labels: list[Feature]
    weight: Feature | None
    offset: Feature | None

    @property
    def factors(self) -> list[Feature]:
        """The sample weight and the offset, as far as there are any."""
        return [feature for feature in (self.weight, self.offset) if feature]

    @property
    def offset_name(self) -> str | None:
        return self.offset.name if self.offset else None

    @property
    def roles(self) -> dict[str, str]:
        """What each label and any weight is, by name."""
        roles = {label.name: "label" for label in self.labels}
        if self.weight:
            roles[self.weight.name] = "sample weight"
        return roles


def find_targets(
    features: Mapping[str, Feature],
    label_names: Sequence[str],
    weight: str | None,
    offset: str | None,
    options: TransformOptions,
) -> TargetColumns:
    """The features that `data.label`, `train.sample_weight` and `model.offset` name. Refuses any that cannot serve."""
    labels = [features[names.require(name, features, "data.label")] for name in label_names]
    for label in labels:
        if holds_lists(label):
            kind = "texts" if label.type == "text" else "varying length"
            raise DataError(f"The label {label.name!r} is a list of {kind}. Choose a single category, or numbers.")
    if offset and options.preprocessing_fn:
        raise ConfigError("model.offset needs Rowmill's own preprocessing. Remove it, or features.preprocessing_fn.")

    def numbers_named(name: str | None, key: str, types: Sequence[str]) -> Feature | None:
        if not name:
            return None
        feature = features[names.require(name, features, key)]
        if feature.type not in types or not feature.is_scalar or feature in labels:
            raise ConfigError(f"{key}: {feature.name!r} should be a column of numbers, and not the label.")
        return feature

    return TargetColumns(
        labels,
        weight=numbers_named(weight, "train.sample_weight", ("float", "integer", "boolean", "date", "time")),
        offset=numbers_named(offset, "model.offset", ("float", "integer")),
    )


def choose_inputs(features: Mapping[str, Feature], targets: TargetColumns, options: TransformOptions) -> list[Feature]:
    """The features, in the table's order, that are not among the `targets`, excluded or marked as unused."""
    labels = [label.name for label in targets.labels]
    for warning in names.check_absent(options.exclude, features, labels, "features.exclude"):
        events.warn(warning)
    excluded = options.left_out(features)
    configured = {names.require(name, features, "features.columns") for name in options.columns}
    roles = targets.roles
    if targets.offset:
        roles[targets.offset.name] = "offset"
    for name, role in roles.items():
        if name in configured:
            raise ConfigError(f"features.columns: {name!r} is the {role}, and no model input. Remove it there.")

    inputs = []
    for name, feature in features.items():
        if name in excluded or name in roles:
            continue
        reason = _why_unused(feature, options)
        if reason and name not in configured:
            events.note(f"{name!r} is no model input: it is {reason}.")
        else:
            inputs.append(feature)
    if not inputs and targets.offset:
        raise DataError("No column besides model.offset is left to learn from. Check data.drop and features.exclude.")
    if not inputs:
        raise DataError(
            f"The table has no column to learn {labels[0]!r} from. Check data.delimiter, "
            "data.drop, features.include and features.exclude."
        )
    return inputs


def _why_unused(feature: Feature, options: TransformOptions) -> str:
    if holds_lists(feature) and not (options.lists or options.preprocessing_fn):
        return "a list, and features.lists is false"
    return feature.unused


def choose_methods(inputs: Sequence[Feature], options: TransformOptions) -> dict[str, FeatureOptions]:
    """Each input's entry in `features.columns`, or else its default. Refuses a method that does not suit the type."""
    input_names = [feature.name for feature in inputs]
    configured = {names.find(name, input_names): column for name, column in options.columns.items()}
    methods = {}
    for feature in inputs:
        column = configured.get(feature.name) or _default_options(feature, options)
        _check_method(feature, column.method)
        methods[feature.name] = column
    return methods


def _default_options(feature: Feature, options: TransformOptions) -> FeatureOptions:
    if holds_lists(feature):
        return FeatureOptions(method="auto")
    if feature.type == "text":
        return FeatureOptions(method=options.categories)
    if feature.shape and options.numbers == "buckets":
        return FeatureOptions(method="z_score")
    return FeatureOptions(method=options.numbers or "auto")


def _check_method(feature: Feature, method: str) -> None:
    valid = _valid_methods(feature)
    if method in valid:
        return
    if holds_lists(feature):
        kind = "a list"
    elif feature.shape:
        kind = "a vector"
    else:
        kind = f"read as {feature.type}"
    raise ConfigError(
        f"features.columns.{feature.name}: {method} does not apply, as it is {kind}. "
        f"Choose {format_list(valid)}, or set its type in data.columns."
    )


def _valid_methods(feature: Feature) -> list[str]:
    if holds_lists(feature) and feature.type == "text":
        return ["auto", *TOKEN_AND_LIST_METHODS]
    if holds_lists(feature):
        return ["auto", *LIST_METHODS]
    if feature.type == "text":
        return ["vocabulary", "hash", *TOKEN_AND_LIST_METHODS]
    scalings = ["auto", "z_score", "min_max", "log", "none"]
    if feature.shape:
        return [*scalings, "bag", "summary"]
    return [*scalings, "buckets", "vocabulary"]
