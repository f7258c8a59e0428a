"""Numbers and columns as the terminal shows them."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...components.system.wording import visible
from ..config.settings import spelled


def rows_line(rows: dict[str, int], rejected: int) -> str:
    parts = [f"{count:,} {name}" if len(rows) > 1 else f"{count:,}" for name, count in rows.items()]
    return ", ".join([*parts, *([f"{rejected:,} rejected"] if rejected else [])])


def aligned(rows: Iterable[Sequence[object]], indent: str = "  ") -> list[str]:
    """The rows as lines, with their columns under each other."""
    table = [[visible(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in itertools.zip_longest(*table, fillvalue="")]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def pairs_lines(pairs: Mapping[str, Sequence[Any]]) -> list[str]:
    return aligned((key, spelled(old), "→", spelled(new)) for key, (old, new) in pairs.items())
