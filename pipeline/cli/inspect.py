"""`rowmill inspect`."""

import itertools
from typing import Annotated, Any

from typer import Option

from ...components.system.wording import clipped, escape_controls
from .flags import Data, Flags, Result, on_data

Records = Annotated[int, Option("--records", "-n", min=0, help="How many records to show.")]
_SHOWN_FEATURES = 40  # About a screen.
_SHOWN_ITEMS = 6  # Of a list or a vector.
_CELL_WIDTH = 28  # Three records then fit beside the names.


@on_data
def inspect(flags: Flags, data: Data, records: Records = 3) -> Result:
    """Shows how a table would be read: its format, its columns and its first records."""
    from ..commands.inspect import inspect_table

    inspection = inspect_table(flags.config_for_data(data), records)
    shapes = {**inspection["shapes"], **dict.fromkeys(inspection["lists"], "[]")}
    table = []
    for name, column_type in itertools.islice(inspection["types"].items(), _SHOWN_FEATURES):
        cells = [_cell_text(record[name]) for record in inspection["records"]]
        table.append([escape_controls(name), column_type + str(shapes.get(name, "")), *cells])
    widths = [min(_CELL_WIDTH, max(map(len, column))) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    unlisted = len(inspection["types"]) - len(table)
    if unlisted:
        lines.append(f"and {unlisted:,} more, which --json lists")
    return Result(inspection, [*inspection["notes"], "", *lines])


def _cell_text(value: Any) -> str:
    """A value as it is printed, cut short if it is long."""
    if value is None:
        return "(missing)"
    if isinstance(value, list):
        items = [_cell_text(item) for item in value[:_SHOWN_ITEMS]]
        if len(value) > _SHOWN_ITEMS:
            items.append("…")
        return f"[{', '.join(items)}]"
    return clipped(repr(value), _CELL_WIDTH)
