"""How the page writes numbers, times, metrics and users' text."""

import datetime
import math

from ...components.metrics.registry import BUILT_IN_METRICS

# The seconds since 1970 at which the years 1 and 10000 begin. Python has no dates outside them.
_MIN_SECONDS = -62_135_596_800
_MAX_SECONDS = 253_402_300_800


def figure(value: float | None, digits: int = 4) -> str:
    """A number with `digits` significant digits, and all those before the point. A missing one is a dash."""
    if value is None or math.isnan(value):
        return "–"
    if value == 0:
        return "0"
    if 1e-4 <= abs(value) < 1e12:
        decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
        text = f"{value:,.{decimals}f}"
    else:
        text = f"{value:.{digits - 1}g}"
    return text.replace("-", "−")


def format_trimmed(value: float, digits: int = 4) -> str:
    """Like `figure`, without zeros at the end of a fraction."""
    text = figure(value, digits)
    if "." in text and "e" not in text:
        return text.rstrip("0").rstrip(".")
    return text


def format_interval(bounds: list[float] | None) -> str:
    """`0.812 to 0.904`, or nothing."""
    return " to ".join(figure(bound, 3) for bound in bounds or ())


def format_percent(share: float | None) -> str:
    """A share to a tenth of a percent. Only none is 0%, and only all 100%."""
    if share is None:
        return "–"
    if share in (0, 1):
        return f"{share:.0%}"
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}"


def metric_title(metric: str) -> str:
    """`RMSE of price` for `rmse/price`. A metric that is not built in keeps its name."""
    title, _, label = metric.partition("/")
    if title in BUILT_IN_METRICS:
        title = BUILT_IN_METRICS[title].title
    if label:
        return f"{title} of {label}"
    return title


def format_timestamp(stamp: str) -> str:
    """An ISO 8601 time in UTC, to the minute."""
    return f"{datetime.datetime.fromisoformat(stamp):%Y-%m-%d %H:%M} UTC"


def format_cell(value: float, column_type: str) -> str:
    """A value of a column of this type, as its user knows it. Dates and times are given in seconds."""
    if column_type in ("date", "time") and _MIN_SECONDS <= value < _MAX_SECONDS:
        moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=round(value))
        if column_type == "date":
            return moment.date().isoformat()
        return f"{moment:%H:%M}"
    if abs(value) < 10_000:  # It may be a year.
        return format_trimmed(value).replace(",", "")
    return format_trimmed(value)
