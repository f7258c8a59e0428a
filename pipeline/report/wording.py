"""How the page spells numbers, times, metrics and users' text."""

import datetime
import math

_METRICS = {"loss": "Loss", "accuracy": "Accuracy", "auc": "AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}
_METRICS |= {"pr_auc": "PR-AUC", "precision": "Precision", "recall": "Recall", "f1": "F1"}
_METRICS["calibration_error"] = "Calibration error"


def figure(value: float | None, digits: int = 4) -> str:
    """With `digits` significant digits, and all those before the point."""
    if value is None or math.isnan(value):
        return "–"
    if value and not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}g}".replace("-", "−")
    places = max(0, digits - 1 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value + 0:,.{places}f}".replace("-", "−")


def plain(value: float, digits: int = 4) -> str:
    """Like `figure`, without zeros at the end of a fraction."""
    text = figure(value, digits)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def interval(bounds: list[float] | None) -> str:
    return " to ".join(figure(bound, 3) for bound in bounds or ())


def percent(share: float | None) -> str:
    """Only none is 0%, and only all 100%."""
    if share is None:
        return "–"
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.{0 if share in (0, 1) else 1}%}"


def metric(name: str) -> str:
    kind, _, label = name.partition("/")
    return _METRICS.get(kind, kind) + (f" of {label}" if label else "")


def moment(stamp: str) -> str:
    return f"{datetime.datetime.fromisoformat(stamp):%Y-%m-%d %H:%M} UTC"


def cell(value: float, kind: str) -> str:
    """A value of a column of this type, as its user knows it."""
    if kind in ("date", "time") and -62_135_596_800 <= value < 253_402_300_800:
        when = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=round(value))
        return when.date().isoformat() if kind == "date" else f"{when:%H:%M}"
    return plain(value).replace(",", "") if abs(value) < 10_000 else plain(value)  # It may be a year.


def clipped(text: str, most: int = 80) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
