"""Refuses, before there is a model, the settings that the Evaluator would refuse after it."""

from collections.abc import Collection, Mapping, Sequence

from ..formats.examples import ExamplesMetadata
from ..formats.preprocessing import FittedLabel
from ..formats.statistics import read_statistics
from ..records.features import Feature
from ..system.errors import ConfigError
from ..tables import names
from .slices import Slicer, require_single


def check_compression(compression: str) -> None:
    """Raises `ConfigError` if TensorFlow Model Analysis cannot read shards with this compression."""
    if compression == "zlib":
        raise ConfigError("evaluate.tfma: TFMA does not read ZLIB. Set data.compression to gzip or none.")


def check_forecast(asked: str, features: Mapping[str, Feature], labels: Sequence[FittedLabel]) -> Feature:
    """The column that `evaluate.baseline` names. Raises `ConfigError` unless it can predict the one label."""
    feature = features[names.require(asked, features, "evaluate.baseline")]
    if len(labels) > 1:
        raise ConfigError("evaluate.baseline stands for one label, and data.label has several. Remove it.")
    label = labels[0].feature
    if feature.name == label.name:
        raise ConfigError(f"evaluate.baseline: {feature.name!r} is the label. Name the column that forecasts it.")
    holds_probabilities = labels[0].task == "binary" and feature.type == "float" and not feature.shape
    if not holds_probabilities and _value_kind(feature) != _value_kind(label):
        raise ConfigError(
            f"evaluate.baseline: {feature.name!r} is read as {feature.type}, and cannot stand for the label, which is "
            f"{label.type}. Set its type in data.columns, or name another column."
        )
    return feature


def _value_kind(feature: Feature) -> tuple[int, bool, bool, bool]:
    """Equal for two columns whose values can be compared. Integers and floats can."""
    return feature.size, feature.is_list, feature.type == "text", feature.type == "date"


def check_weight(asked: str | None, features: Mapping[str, Feature]) -> str:
    """The name of the column of `evaluate.weight`, or empty without one. Raises `ConfigError` unless it has numbers."""
    if asked is None:
        return ""
    feature = features[names.require(asked, features, "evaluate.weight")]
    if feature.type not in ("float", "integer") or feature.shape or feature.is_list:
        raise ConfigError(f"evaluate.weight: {feature.name!r} should be a column of numbers. data.query can make one.")
    return feature.name


def check_slices(asked: Collection[str], table: ExamplesMetadata, labels: Sequence[str], statistics: str) -> None:
    """Raises `ConfigError` for a column of `evaluate.slices` that is absent, a list, a vector or has too many values.

    The `statistics` are of a sample, so a column that passes here may still have too many values.
    """
    features = {feature.name: feature for feature in table.features}
    label_names = [names.require(label, features, "data.label") for label in labels]
    counts_by_split = []
    for split_name, split in table.splits.items():
        # Rows without a label are not scored, so the values of a split that has any such rows prove nothing.
        is_all_labelled = split.missing and not any(split.missing[name] for name in label_names)
        if split_name != "train" and is_all_labelled:
            counts_by_split.append(_distinct_text_counts(statistics, split_name))
    for asked_name in asked:
        feature = features[names.require(asked_name, features, "evaluate.slices")]
        require_single(feature)
        for counts in counts_by_split:
            Slicer(feature).check_count(counts.get(feature.name, 0))


def _distinct_text_counts(statistics: str, split: str) -> Mapping[str, int]:
    stored = read_statistics(statistics, split)
    if not stored:
        return {}
    return {feature.path.step[0]: feature.string_stats.unique for feature in stored.datasets[0].features}
