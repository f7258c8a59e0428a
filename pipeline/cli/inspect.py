"""`rowmill inspect`."""

import itertools
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..display.failures import on_screen
from ..display.library_logs import logged
from .flags import Data, Json, Overrides, Root, Verbose, config_of

if TYPE_CHECKING:
    from ..commands.inspect import Inspected


def inspect(
    data: Data,
    records: Annotated[int, typer.Option("--records", "-n", min=0, help="How many records to show.")] = 3,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Shows the count, schema and first records of TFRecords, or how a CSV would be read."""
    with on_screen(as_json) as screen, logged(verbose):
        from ..commands.inspect import inspect_table

        found = inspect_table(config_of(data, overrides), records)
        screen.result(found, _lines(found))


_SHOWN_VALUES, _SHOWN_FEATURES = 6, 40


def _lines(found: "Inspected") -> list[str]:
    def shown(value: Any) -> str:
        if isinstance(value, list):
            return "[" + ", ".join(map(shown, value[:_SHOWN_VALUES])) + (", …]" if len(value) > _SHOWN_VALUES else "]")
        text = "(missing)" if value is None else repr(value)
        return text if len(text) <= 28 else text[:27] + "…"

    table = [
        [name, kind + str(found["shapes"].get(name, "")), *(shown(record[name]) for record in found["records"])]
        for name, kind in itertools.islice(found["types"].items(), _SHOWN_FEATURES)
    ]
    widths = [min(28, max(map(len, column))) for column in zip(*table, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in table]
    more = len(found["types"]) - len(table)
    return [*found["notes"], "", *lines, *([f"and {more:,} more, which --json lists"] if more else [])]
