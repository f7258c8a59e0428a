"""Gives each column of a SQLite result one type. In SQLite it is each value that has a type, and not its column.

Values are fetched as SQL literals, which show their types: `NULL`, `12`, `1.5`, `X'FF'`, or `'text` with no closing
quote. A column of numbers is one of integers or floats, and a column of text stays text.
"""

from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...system.errors import DataError
from ..arrow.parts import CELLS_KEY, TYPED_KEY

# The value of the column `{0}` as such a literal. Unlike a cast, `quote` keeps every digit of a real.
LITERAL = "CASE WHEN typeof({0}) = 'text' THEN '''' || {0} ELSE quote({0}) END"
# The literals of each type, from the widest. Blank text has none, as it is how an import stores a missing number.
_PATTERNS = {pa.string(): r"^(X|'\s*\S)", pa.float64(): r"^-?(\d+[.e]|Inf)", pa.int64(): r"^-?\d+$"}


def write_typed(literals_path: str, names: Sequence[str], path: str) -> None:
    """Copies a Parquet file of literals to one of typed columns with these `names`."""
    with pa.OSFile(literals_path) as source:
        file = pq.ParquetFile(source)
        types: dict[str, set[pa.DataType]] = {name: set() for name in names}
        for group in range(file.num_row_groups):
            for name, literals in zip(names, file.read_row_group(group).columns, strict=True):
                try:
                    literals.validate(full=True)
                except pa.ArrowInvalid:
                    problem = f"data.query: {name!r} holds text that is not UTF-8."
                    raise DataError(f"{problem} Leave it out, or select its hex().") from None
                for arrow_type in _PATTERNS.keys() - types[name]:
                    if pc.any(pc.match_substring_regex(literals, _PATTERNS[arrow_type])).as_py():
                        types[name].add(arrow_type)
        schema = pa.schema(map(_field, names, types.values()), {TYPED_KEY: ""})
        with pq.ParquetWriter(path, schema) as writer:
            for group in range(file.num_row_groups):
                arrays = map(_values, file.read_row_group(group).columns, schema.types)
                writer.write_table(pa.table(list(arrays), schema=schema))


def _field(name: str, value_types: Collection[pa.DataType]) -> pa.Field:
    if pa.string() in value_types and len(value_types) > 1:
        return pa.field(name, pa.string(), metadata={CELLS_KEY: ""})
    return pa.field(name, next((arrow_type for arrow_type in _PATTERNS if arrow_type in value_types), pa.null()))


def _values(literals: pa.ChunkedArray, arrow_type: pa.DataType) -> pa.ChunkedArray | pa.Array:
    """The literals as values of one type. As text, a blob is its hexadecimal digits."""
    if pa.types.is_null(arrow_type):
        return pa.nulls(len(literals))
    values = pc.if_else(pc.match_substring_regex(literals, r"^NULL$|^'\s*$"), None, literals)
    if pa.types.is_string(arrow_type):
        return pc.replace_substring_regex(values, r"(?s)^(?:'(.*)|X'(.*)')$", r"\1\2")
    return values.cast(arrow_type)
