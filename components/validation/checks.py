"""Runs the checks: on rows to predict against a model's training profiles, and on a span against earlier spans.

A span's checks stop a run, so they look only for what a broken export does and weather, weekends and seasons do not.
Each returns a clause that says what is wrong, or an empty string. `benchmarks/span_checks.py` counts their false alarms
and their misses.
"""

import re
import statistics
from collections.abc import Iterable, Sequence

from ..system.wording import counted, quoted
from .categories import MAX_TYPO_SHARE, check_replaced_values, check_unknown_values
from .chance import is_beyond_chance, is_fewer_than_chance
from .counts import ColumnCounts, ColumnError
from .missing import check_missing_cells
from .profiles import MIN_SPANS, MIN_VALUES, ColumnProfile, TableProfile
from .scale import check_left_range, check_outliers, check_scale_factor
from .units import UnitChange, check_unit

# More warnings would only scroll the first ones out of sight.
_MAX_WARNINGS = 20
# A span with under this share of the usual rows was cut short. A quiet day has more.
_FEW_ROWS_SHARE = 1 / 3
# What numbers, amounts and dates are written with.
_FIGURES = re.compile(r"[\d\s.,:+\-/%$€£TZeE]*")


def check_new_rows(columns: Iterable[tuple[ColumnProfile, ColumnCounts]], units: Sequence[UnitChange]) -> list[str]:
    """The warnings about rows to predict. Raises `ColumnError` for values that the model would misread.

    `columns` has inputs' training profiles, each with the counts of the new rows. A change among the `units` is checked
    only if its column is one of them.
    """
    changes = {change.column: change for change in units}
    warnings: list[str] = []
    for profile, counts in columns:
        if counts.present:
            names = profile.feature.columns or (profile.name,)
            of_units = [check_unit(changes[name], profile, counts) for name in names if name in changes]
            warnings += [text for text in of_units if text][:1]  # One for all of a vector's columns.
        unknown = check_unknown_values(profile, counts)  # It may raise, so it always runs.
        values = check_outliers(profile, counts) or unknown  # A code that is far out is unknown too.
        warnings += filter(None, [values, _check_lists(profile, counts), check_missing_cells(profile, counts)])
    if len(warnings) <= _MAX_WARNINGS:
        return warnings
    rest = counted(len(warnings) - _MAX_WARNINGS, "more such warning")
    return [*warnings[:_MAX_WARNINGS], f"Other columns have {rest}."]


def _check_lists(profile: ColumnProfile, counts: ColumnCounts) -> str:
    """Refuses malformed lists of numbers, unless training had such cells too and they are few."""
    if not profile.list_format or not counts.malformed_lists:
        return ""
    wanted = "integers" if profile.feature.kind == "int64" else "numbers"
    effect = "lose their other items"
    if profile.list_format.length:
        wanted = f"{profile.list_format.length:,} {wanted}"
        effect = "count as missing"
    problem = f"{profile.name!r} is no list of {wanted} in {counted(counts.malformed_lists, 'cell')}"
    if not profile.has_malformed_lists or is_beyond_chance(counts.malformed_lists, counts.present, MAX_TYPO_SHARE):
        raise ColumnError(f"{problem}. Write them as in training, or leave them empty.", profile.name)
    return f"{problem}. Such cells {effect}, as they did in training."


def check_row_count(span: TableProfile, baseline: Sequence[TableProfile]) -> str:
    """Finds a span that has far fewer rows than the `baseline` spans."""
    usual = statistics.median(earlier.rows for earlier in baseline)
    if span.rows >= _FEW_ROWS_SHARE * usual:
        return ""
    if span.rows and not is_fewer_than_chance(span.rows, usual):
        return ""
    if span.rows == 1:
        return f"there is 1 row, against a usual {usual:,.0f}"
    return f"there are {span.rows:,} rows, against a usual {usual:,.0f}"


def check_became_text(column: ColumnProfile) -> str:
    """Finds words in a column that held numbers or dates. They make it text in all spans, but only one is to blame."""
    for value in column.text_shares:
        if not _FIGURES.fullmatch(value):
            return f"{column.name!r} has text such as {quoted(value)}, where it had none"
    return ""


def check_span_values(column: ColumnProfile, baseline: Sequence[ColumnProfile], nearby: Sequence[ColumnProfile]) -> str:
    """Finds a column that went constant, has other categories or is on another scale.

    It passes if it is like the column of any one `baseline` span, so an accepted change is not refused again. `nearby`
    is the column in the spans before and after, in order, and shows how much it typically changes.
    """
    if column.feature.type in ("date", "time"):
        return ""
    baseline = [other for other in baseline if other.kind == column.kind and other.distinct]
    nearby = [other for other in nearby if other.kind == column.kind and other.distinct]
    if not baseline or not column.distinct:
        return ""
    constant = _check_went_constant(column, baseline)
    if constant:
        return constant
    if column.kind == "text":
        return check_replaced_values(column, baseline)
    return check_scale_factor(column, baseline, nearby) or check_left_range(column, baseline, nearby)


def _check_went_constant(column: ColumnProfile, baseline: Sequence[ColumnProfile]) -> str:
    """Finds a column that has one value and used to vary, as when missing cells are filled with 0."""
    if column.distinct > 1 or column.count < MIN_VALUES:
        return ""
    if len(baseline) < MIN_SPANS and any(earlier.distinct < MIN_VALUES for earlier in baseline):
        return ""
    if column.present < baseline[-1].present / 2:  # The few cells that are left say nothing of the others.
        return ""
    shares = [share for earlier in baseline for share in (*earlier.text_shares.values(), *earlier.histogram.shares)]
    if not is_beyond_chance(column.count, column.count, max(shares, default=0)):
        return ""
    if column.text_shares:
        value = quoted(next(iter(column.text_shares)))
    else:
        value = column.format(column.histogram.median)
    return f"{column.name!r} is {value} in every row, and it used to vary"
