"""Schema unification: makes one set of columns from several files or spans, in any format.

CSV tables, typed tables and windows match names, widen types and infer again by the rules here. They differ in one
policy. A CSV that lacks one of its table's columns is refused, because its header was detected and may have been
misread. A typed file or a span that lacks a column has missing values there.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from ..records.features import ColumnFormat, Feature
from ..system import events
from ..system.errors import ConfigError, DataError
from ..system.events import Note
from ..system.wording import format_list
from . import names
from .options import DATE_ORDERS, ReadOptions
from .renaming import new_names
from .sources import SourceFile
from .table import TableNeeds

# From the narrowest to the widest. Each can hold the values of those before it.
NUMERIC_TYPES = ("boolean", "integer", "float")
# The names that pandas gives a row index: in Parquet and Arrow, and after a round trip through CSV.
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?")


def unify_names(files: Iterable[Iterable[str]]) -> list[dict[str, str]]:
    """For each file, maps its column names to the table's, in the file's order.

    A name that differs from an earlier file's only in case, spaces or underscores is the same column, and takes the
    earlier name. Two columns of one file never become one.
    """
    table_names: dict[str, None] = {}
    mappings = []
    for file_names in files:
        mapping = {name: name for name in file_names}
        mapping |= names.match(mapping, table_names)
        table_names.update(dict.fromkeys(mapping.values()))
        mappings.append(mapping)
    return mappings


def stored_names(
    sources: Sequence[SourceFile], columns: Sequence[Collection[str]], options: ReadOptions
) -> list[dict[str, str]]:
    """For each file, maps the table's names, after `data.rename` and `unify_names`, to those of its `columns`."""
    renamed = [new_names(stored, options.rename, source.name) for source, stored in zip(sources, columns, strict=True)]
    table_names = unify_names(file.values() for file in renamed)
    mappings = []
    for file, table_name in zip(renamed, table_names, strict=True):
        mappings.append({table_name[name]: stored for stored, name in file.items()})
    return mappings


def all_names(files: Iterable[Iterable[str]]) -> Collection[str]:
    """The table's column names by `unify_names`, in the order in which they first appear."""
    return dict.fromkeys(name for mapping in unify_names(files) for name in mapping.values())


def common_type(types: Iterable[str]) -> str | None:
    """The narrowest column type that holds values of all `types`, or None if only text could.

    It is "empty" if there are no types.
    """
    distinct = set(types)
    if not distinct:
        return "empty"
    if len(distinct) == 1:
        return distinct.pop()
    if distinct.issubset(NUMERIC_TYPES):
        return max(distinct, key=NUMERIC_TYPES.index)
    return None


def dropped_columns(available: Collection[str], options: ReadOptions, needs: TableNeeds) -> set[str]:
    """The names among `available` that `data.drop` lists. Raises `NoColumnError` for a typo.

    A span raises it for any that it lacks, so that its window learns of them. Only the window can tell a typo.
    """
    if needs.is_part and not needs.shares_options:
        return {names.require(name, available, "data.drop") for name in options.drop}
    if not needs.shares_options:
        for warning in names.check_absent(options.drop, available, needs.labels, "data.drop"):
            events.warn(warning)
    matches = (names.find(name, available) for name in options.drop)
    return {name for name in matches if name is not None}


def require_kept_column(kept: Collection[str], dropped: Collection[str]) -> None:
    """Raises `ConfigError` if `data.drop` leaves no column."""
    if dropped and not kept:
        raise ConfigError("data.drop lists every column. Keep at least one.")


def with_table_names(options: ReadOptions, available: Collection[str], needs: TableNeeds) -> ReadOptions:
    """`options` with `data.columns` keyed by the table's own names, or for a prediction by the model's."""
    columns = {}
    for name, column_options in options.columns.items():
        if needs.trained is not None:
            match = names.find(name, needs.trained)
        elif needs.shares_options:
            match = names.find(name, available)
        else:
            match = names.require(name, available, "data.columns")
        if match is not None:
            columns[match] = column_options
    return options.model_copy(update={"columns": columns})


def find_needed(needed: Collection[str], available: Collection[str], needs: TableNeeds) -> dict[str, str]:
    """Maps those of the `needed` names that are among `available` to their columns. Only an alias may share one."""
    matches = names.match([name for name in needed if name not in needs.aliases], available)
    for alias, name in needs.aliases.items():
        column = names.find(name, available)
        if column is not None:
            matches[alias] = column
    return matches


def match_trained(
    available: Collection[str], needs: TableNeeds, file: str, is_all_null: Callable[[str], bool] | None = None
) -> dict[str, str]:
    """For a prediction, maps each name in `needs.trained` to its column among `available`.

    An optional column that is absent is left out, and any other raises an error that names `file`. `is_all_null`
    tells whether the files give a column as null in every row without listing it. Such a column maps to itself.
    """
    present = find_needed(needs.trained or (), available, needs)
    optional = set(needs.optional)
    if not present and optional.issuperset(needs.trained or ()):
        optional.clear()  # There would be nothing to read.
    columns = {}
    absent = []
    for name in needs.trained or ():
        if name in present:
            columns[name] = present[name]
        elif name in optional:
            continue
        elif is_all_null and is_all_null(name):
            columns[name] = name
        else:
            absent.append(name)
    refuse_absent(absent, available, needs, file)
    return columns


def refuse_absent(absent: Sequence[str], available: Collection[str], needs: TableNeeds, file: str) -> None:
    """Raises an error if `absent`, the names in `needs.trained` that `file` lacks, is not empty."""
    inputs = [name for name in absent if name not in needs.aliases]
    if inputs:
        listed = format_list(map(repr, inputs))
        raise DataError(f"{file} has no column {listed}, which the model needs. Add it to the file.")
    for alias in absent:
        names.require(needs.aliases[alias], available, f"--keep, in {file}")


def must_reinfer(columns: Sequence[ColumnFormat], evidence: Mapping[str, list[bytes]], needs: TableNeeds) -> bool:
    """After a full pass, whether some cells did not fit their column's type, or a date order is still ambiguous."""
    if evidence:
        return True
    if needs.is_part:  # The window's other spans may decide the order.
        return False
    return any(len(column.orders) != 1 for column in columns)


def reinfer(
    columns: Sequence[ColumnFormat], misfits: Collection[str], infer: Callable[[set[str]], Sequence[ColumnFormat]]
) -> None:
    """Widens `columns` after a full pass in which those named in `misfits` had cells that did not fit.

    `infer` infers the table's columns again, with those cells in its sample, and marks the names that it is given
    as `settled`. A column that the cells do not change is settled, so that they are bad cells in the next pass.
    """
    before = {column.name: column for column in columns}
    settled = {column.name for column in columns if column.settled}
    unchanged = {column.name for column in infer(settled) if column == before[column.name]}
    newly_settled = unchanged.intersection(misfits)
    if newly_settled:
        infer(settled | newly_settled)


def mark_settled(columns: Iterable[ColumnFormat], settled: Collection[str]) -> list[ColumnFormat]:
    """`columns`, with `settled=True` in those that are named."""
    return [replace(column, settled=column.settled or column.name in settled) for column in columns]


def feature_for(column: ColumnFormat, is_row_index: bool = False) -> Feature:
    """The feature that holds a column in the records. A row index, by name or by `is_row_index`, is no model input."""
    feature_type = column.type
    if feature_type == "empty":
        feature_type = "float"
    if (column.is_list or column.shape) and feature_type in ("boolean", "date", "time"):
        feature_type = "integer"
    unused = ""
    if is_row_index or _PANDAS_INDEX.fullmatch(column.name):
        unused = "a row index"
    return Feature(column.name, feature_type, column.shape, unused=unused, is_list=column.is_list)


def type_notes(columns: Iterable[ColumnFormat], left_out: Collection[str] = ()) -> list[Note]:
    """A note for each type and format, which lists its columns. Those `left_out` have neither a name nor a value."""
    names_by_description = defaultdict(list)
    for column in columns:
        description = _describe(column)
        if column.name in left_out:
            description = "empty and unnamed, so left out"
        names_by_description[description].append(column.name)
    return [Note(f"{description}: {format_list(group)}") for description, group in names_by_description.items()]


def _describe(column: ColumnFormat) -> str:
    """Such as `float (decimal comma, in €)`."""
    details = []
    if column.decimal == ",":
        details.append("decimal comma")
    if column.unit:
        details.append(f"in {column.unit}")
    if column.orders[0]:
        details.append(" or ".join(DATE_ORDERS[order] for order in column.orders))
    if column.shape:
        details.append(f"a vector of {math.prod(column.shape):,}")
    elif column.is_list:
        details.append("a list")
    if not details:
        return column.type
    return f"{column.type} ({', '.join(details)})"
