"""A made-up row that a model can answer, from its preprocessing alone: to show, and to warm the model up with."""

import datetime
from typing import Any

from ..formats.preprocessing import ListFormat, Preprocessing
from ..records.features import Feature
from ..validation.training import required_inputs
from .given_values import FIRST_DAY, LAST_DAY
from .placeholders import can_be_shown

_PLACEHOLDER = "text"


def shown_values(fitted: Preprocessing) -> dict[str, list[Any]]:
    """By input, the categories or list items that an example may show, the commonest text first."""
    if fitted.is_custom:
        return {}
    vocabularies = [category for category in fitted.categories if category.method == "vocabulary" and not category.part]
    values = {category.feature: category.values for category in vocabularies}
    values |= {bag.feature: bag.values for bag in fitted.bags if bag.pooling == "sum"}
    return {name: known for name, known in values.items() if can_be_shown(name, known)}


def example_row(fitted: Preprocessing) -> dict[str, Any]:
    """As JSON has it. Numbers are training's means, and categories the commonest `shown_values` or a placeholder."""
    fills = dict[str, list[float]](fitted.fills)
    for number in fitted.numbers:
        if number.method not in ("is_missing", "custom"):
            fills.setdefault(number.feature, []).append(number.fill)
    values, row = shown_values(fitted), dict[str, Any]()
    for feature in required_inputs(fitted):
        name = feature.name
        mean = fitted.profiles[name].mean if name in fitted.profiles else 0.0
        means, known = fills.get(name, [mean] * feature.size), values.get(name, [])
        if name in fitted.lists:
            row[name] = [] if fitted.is_custom else _items(feature, fitted.lists[name], means, known)
        elif feature.columns:
            row |= {column: _value(feature, fill, []) for column, fill in zip(feature.columns, means, strict=True)}
        elif feature.shape:
            row[name] = [_value(feature, fill, []) for fill in means]
        else:
            row[name] = _value(feature, means[0], known)
    return row


def _items(feature: Feature, form: ListFormat, means: list[float], known: list[Any]) -> list[Any]:
    """`means` are a vector's, or those of the `SUMMARIES`, whose third is the items' mean."""
    if known:
        return known[:2]
    if not form.has_numbers:
        return [_PLACEHOLDER]
    numbers = [_rounded(mean) for mean in (means if form.length else means[2:3])]
    return [round(number) for number in numbers] if feature.kind == "int64" else numbers


def _value(feature: Feature, mean: float, known: list[Any]) -> Any:
    if feature.type == "text":
        return str(known[0]) if known else _PLACEHOLDER
    if feature.type in ("date", "time"):
        moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=round(min(max(mean, FIRST_DAY), LAST_DAY)))
        return moment.date().isoformat() if feature.type == "date" else moment.time().isoformat()
    value = min(known, key=lambda code: abs(code - mean)) if known else _rounded(mean)
    if feature.type == "boolean":
        return bool(round(value))
    if feature.type == "integer":
        return min(max(round(value), -(2**63)), 2**63 - 1)
    return _rounded(value)


def _rounded(value: float) -> float:
    """To four digits, which are nobody's number. Not past the largest float32, which maps use to mean no data."""
    return min(max(float(f"{value:.4g}"), -3.4e38), 3.4e38)
