"""Checks whether a column has more missing cells than it used to."""

import statistics
from collections.abc import Sequence

import numpy as np

from ..system.wording import counted
from .chance import is_beyond_chance
from .counts import ColumnCounts
from .profiles import ColumnProfile, TableProfile

# Any export has a gap now and then, so even a column that had none is allowed this share.
_MIN_USUAL_MISSING = 0.01
# A column that is filled this much less often than usual has gone empty.
_EMPTY_FACTOR = 1 / 10
# The same for a column whose share of filled cells varies from span to span.
_ERRATIC_EMPTY_FACTOR = 1 / 50
# A rise in the share of missing cells that is worth a warning. It stops no run, as weather and weekends cause such.
_NOTABLE_RISE = 0.1
# Fewer cells may all be missing by chance, where training's share is not known.
_MIN_EMPTY_CELLS = 100


def _is_significant(missing: int, cells: int, usual_missing: float) -> bool:
    return is_beyond_chance(missing, cells, max(usual_missing, _MIN_USUAL_MISSING))


def _has_gone_empty(missing: int, cells: int, usual_missing: float, factor: float = _EMPTY_FACTOR) -> bool:
    usual_filled = (1 - usual_missing) * cells
    return cells - missing <= factor * usual_filled and _is_significant(missing, cells, usual_missing)


def check_missing_cells(profile: ColumnProfile, counts: ColumnCounts) -> str:
    """A warning if rows to predict lack the column clearly more often than training's did, or else an empty string."""
    usual = profile.missing
    if usual is None:  # Training had some, and a column may well be mostly gaps.
        is_unusual = counts.present == 0 and counts.cells >= _MIN_EMPTY_CELLS
        comparison = ""
    else:
        has_risen = counts.missing >= (usual + _NOTABLE_RISE) * counts.cells
        is_unusual = has_risen and _is_significant(counts.missing, counts.cells, usual)
        is_unusual |= _has_gone_empty(counts.missing, counts.cells, usual)
        comparison = f", against {usual:.0%} in training"
    if not is_unusual:
        return ""
    amount = f"{counts.missing:,} of {counted(counts.cells, 'cell')} ({counts.missing / counts.cells:.0%})"
    return f"{profile.name!r} is missing in {amount}{comparison}. Check the export, and data.missing."


def check_went_empty(name: str, span: TableProfile, baseline: Sequence[TableProfile]) -> str:
    """A clause if the span's column `name` is gone or nearly empty, unlike in the `baseline` spans. Else empty."""
    shares = [present_share(earlier, name) for earlier in baseline if earlier.rows]
    usual = statistics.median(shares or [0])
    if not usual or not span.rows:
        return ""
    if name not in span.columns:
        return f"the column {name!r} is gone"
    is_steady = np.quantile(shares, 0.1) > 0.9 * usual  # Nine spans in ten are about as full as usual.
    factor = _EMPTY_FACTOR if is_steady else _ERRATIC_EMPTY_FACTOR
    filled = round(span.columns[name].present * span.rows)
    if not _has_gone_empty(span.rows - filled, span.rows, 1 - usual, factor):
        return ""
    rows = counted(span.rows, "row")
    if filled:
        rows = f"but {filled:,} of {rows}"
    return f"{name!r} is empty in all {rows}, and usually has a value in {usual:.0%}"


def present_share(table: TableProfile, name: str) -> float:
    """The share of a table's rows that have a value for `name`. It is 0 if there is no such column."""
    if name not in table.columns:
        return 0.0
    return table.columns[name].present
