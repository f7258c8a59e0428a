"""`rowmill inspect`."""

import itertools
from typing import Annotated, Any

from typer import Option

from ...components.system.wording import visible
from .flags import Data, Flags, Result, on_data

Records = Annotated[int, Option("--records", "-n", min=0, help="How many records to show.")]
_SHOWN_VALUES, _SHOWN_FEATURES = 6, 40


@on_data
def inspect(flags: Flags, data: Data, records: Records = 3) -> Result:
    """Shows how a table would be read: its format, its columns and its first records."""
    from ..commands.inspect import inspect_table

    found = inspect_table(flags.config_of(data), records)
    shapes = {**found["shapes"], **dict.fromkeys(found["lists"], "[]")}
    table = [
        [visible(name), kind + str(shapes.get(name, "")), *(_shown(row[name]) for row in found["records"])]
        for name, kind in itertools.islice(found["types"].items(), _SHOWN_FEATURES)
    ]
    widths = [min(28, max(map(len, column))) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    if more := len(found["types"]) - len(table):
        lines.append(f"and {more:,} more, which --json lists")
    return Result(found, [*found["notes"], "", *lines])


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(map(_shown, value[:_SHOWN_VALUES])) + (", …]" if len(value) > _SHOWN_VALUES else "]")
    text = "(missing)" if value is None else repr(value)
    return text if len(text) <= 28 else text[:27] + "…"
