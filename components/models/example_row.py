"""A made-up row that a model can answer, from its preprocessing alone: to show, and to warm the model up with."""

import datetime
from typing import Any

from ..formats.preprocessing import Preprocessing
from ..records.features import Feature
from .given_rows import FIRST_DAY, LAST_DAY


def example_row(fitted: Preprocessing) -> dict[str, Any]:
    """As JSON has it. Numbers are training's means, and categories its commonest values."""
    fills = dict[str, list[float]](fitted.fills)
    for number in (one for one in fitted.numbers if one.method not in ("is_missing", "custom")):
        fills.setdefault(number.feature, []).append(number.fill)
    values = {one.feature: one.values for one in fitted.categories if not one.part}
    values |= {one.feature: one.values for one in fitted.bags}
    row = dict[str, Any]()
    for feature in fitted.inputs:
        own, known = fills.get(feature.name, [0.0] * feature.size), values.get(feature.name, [])
        if form := fitted.lists.get(feature.name):
            items = known[:2] or list(map(_rounded, own if form.length else own[2:3]))
            row[feature.name] = items if not fitted.is_custom else []
        elif feature.shape:
            items = [_value(feature, fill, []) for fill in own]
            row |= dict(zip(feature.columns, items, strict=True)) if feature.columns else {feature.name: items}
        else:
            row[feature.name] = _value(feature, own[0], [] if fitted.is_custom else known)
    return row


def _value(feature: Feature, mean: float, known: list[Any]) -> Any:
    if feature.type == "text":
        return str(known[0]) if known else "text"
    if feature.type in ("date", "time"):
        moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=round(min(max(mean, FIRST_DAY), LAST_DAY)))
        return moment.date().isoformat() if feature.type == "date" else moment.time().isoformat()
    value = min(known, key=lambda one: abs(one - mean)) if known else mean
    return {"boolean": bool(round(value)), "integer": round(value)}.get(feature.type, _rounded(value))


def _rounded(value: float) -> float:
    """Not past the largest float32, which maps use to mean no data."""
    return min(max(float(f"{value:.4g}"), -3.4e38), 3.4e38)
