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
    if compression == "zlib":
        raise ConfigError("evaluate.tfma: TFMA does not read ZLIB. Set data.compression to gzip or none.")


def check_forecast(asked: str, features: Mapping[str, Feature], labels: Sequence[FittedLabel]) -> Feature:
    feature, label = features[names.require(asked, features, "evaluate.baseline")], labels[0].feature
    if labels[1:]:
        raise ConfigError("evaluate.baseline stands for one label, and data.label has several. Remove it.")
    if feature.name == label.name:
        raise ConfigError(f"evaluate.baseline: {feature.name!r} is the label. Name the column that forecasts it.")
    kinds = {(one.size, one.is_list, one.type == "text", one.type == "date") for one in (feature, label)}
    if len(kinds) > 1 and not (labels[0].task == "binary" and feature.type == "float" and not feature.shape):
        raise ConfigError(
            f"evaluate.baseline: {feature.name!r} is read as {feature.type}, and cannot stand for the label, which is "
            f"{label.type}. Set its type in data.columns, or name another column."
        )
    return feature


def check_weight(asked: str | None, features: Mapping[str, Feature]) -> str:
    """Returns the column's name, if one is asked for."""
    if asked is None:
        return ""
    feature = features[names.require(asked, features, "evaluate.weight")]
    if feature.type not in ("float", "integer") or feature.shape or feature.is_list:
        raise ConfigError(f"evaluate.weight: {feature.name!r} should be a column of numbers. data.query can make one.")
    return feature.name


def check_slices(asked: Collection[str], table: ExamplesMetadata, labels: Sequence[str], statistics: str) -> None:
    """The statistics are of a sample, so a column that passes here may still have too many values."""
    features = {feature.name: feature for feature in table.features}
    targets = [names.require(label, features, "data.label") for label in labels]
    # Rows without a label are not scored, so their values do not count.
    scored = [
        name
        for name, split in table.splits.items()
        if name != "train" and split.missing and not any(split.missing[target] for target in targets)
    ]
    distinct = [_distinct_texts(statistics, split) for split in scored]
    for name in (names.require(name, features, "evaluate.slices") for name in asked):
        require_single(features[name])
        Slicer(features[name]).check_count(max((own.get(name, 0) for own in distinct), default=0))


def _distinct_texts(statistics: str, split: str) -> Mapping[str, int]:
    found = read_statistics(statistics, split)
    return {one.path.step[0]: one.string_stats.unique for one in found.datasets[0].features} if found else {}
