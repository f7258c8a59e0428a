"""A made-up row that a model can predict, from its preprocessing alone: to show, and to warm the model up with."""

from typing import Any

from ..formats.preprocessing import LIST_SUMMARIES, ListFormat, Preprocessing
from ..records.features import Feature
from ..validation.training import required_inputs
from .given_values import iso_date
from .placeholders import can_be_shown

_PLACEHOLDER = "text"
# Just under the largest float32, which maps use to mean no data. Rounding that one up would overflow.
_LARGEST_NUMBER = 3.4e38


def shown_values(fitted: Preprocessing) -> dict[str, list[Any]]:
    """By input, the categories or list items that an example may show, the commonest text first."""
    if fitted.is_custom:
        return {}
    vocabularies = [category for category in fitted.categories if category.method == "vocabulary" and not category.part]
    values = {category.feature: category.values for category in vocabularies}
    values |= {bag.feature: bag.values for bag in fitted.bags if bag.pooling == "sum"}
    return {name: known for name, known in values.items() if can_be_shown(name, known)}


def example_row(fitted: Preprocessing) -> dict[str, Any]:
    """A row in JSON's types. Numbers are training's means, and categories the commonest shown one or a placeholder."""
    fills = dict[str, list[float]](fitted.fills)
    for number in fitted.numbers:
        if number.method not in ("is_missing", "custom"):
            fills.setdefault(number.feature, []).append(number.fill)
    shown = shown_values(fitted)
    row: dict[str, Any] = {}
    for feature in required_inputs(fitted):
        name = feature.name
        pooled_mean = fitted.profiles[name].mean if name in fitted.profiles else 0.0
        means = fills.get(name, [pooled_mean] * feature.size)
        known = shown.get(name, [])
        if name in fitted.lists and fitted.is_custom:
            row[name] = []
        elif name in fitted.lists:
            row[name] = _example_list(feature, fitted.lists[name], means, known)
        elif feature.columns:
            for column, mean in zip(feature.columns, means, strict=True):
                row[column] = _example_value(feature, mean, [])
        elif feature.shape:
            row[name] = [_example_value(feature, mean, []) for mean in means]
        else:
            row[name] = _example_value(feature, means[0], known)
    return row


def _example_list(feature: Feature, list_format: ListFormat, means: list[float], known: list[Any]) -> list[Any]:
    """`means` are those of a vector's elements, or else of the `LIST_SUMMARIES`."""
    if known:
        return known[:2]
    if not list_format.has_numbers:
        return [_PLACEHOLDER]
    if not list_format.length:
        means = [mean for summary, mean in zip(LIST_SUMMARIES, means, strict=False) if summary == "mean"]
    if feature.kind == "int64":
        return [round(_rounded(mean)) for mean in means]
    return [_rounded(mean) for mean in means]


def _example_value(feature: Feature, mean: float, known: list[Any]) -> Any:
    if feature.type == "text":
        return str(known[0]) if known else _PLACEHOLDER
    if feature.type in ("date", "time"):
        day, _, clock = iso_date(round(mean)).decode().partition("T")
        return day if feature.type == "date" else clock
    nearest_code = min(known, key=lambda code: abs(code - mean), default=_rounded(mean))
    if feature.type == "boolean":
        return bool(round(nearest_code))
    if feature.type == "integer":
        return min(max(round(nearest_code), -(2**63)), 2**63 - 1)
    return _rounded(nearest_code)


def _rounded(value: float) -> float:
    """To four digits, so that it shows no one's own number."""
    return min(max(float(f"{value:.4g}"), -_LARGEST_NUMBER), _LARGEST_NUMBER)
