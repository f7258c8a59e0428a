"""Turns what was detected about a table into config keys. A key with the value None only holds its place."""

import time
from typing import Any

from ....components.example_gen.step import ConversionPlan, propose_max_age, why_too_old
from ....components.tables.csv.cells import CODE_BITS
from ....components.tables.csv.layout import CsvLayout
from ....components.tables.csv.table import CsvTable
from ....components.tables.options import DELIMITER_NAMES
from ...config.sections import Config
from ...config.writing import ConfigTemplate
from .sample_checks import guess_task, unread_inputs

_LARGE_BYTES = 1_000_000_000  # From this size on, the disk that compression saves is worth its time.


def add_guesses(template: ConfigTemplate, plan: ConversionPlan, config: Config) -> None:
    """Guesses the `data`, `split` and `model` sections that the data calls for."""
    model = _model_section(plan, config)
    untyped = unread_inputs(plan, config)  # Stated as text, they would stay text whatever data.missing says.
    if not model["task"]:
        untyped += plan.labels
    template.guess("data", _data_section(plan, config, untyped) | _max_age(template, config))
    template.guess("split", _split_section(plan, config))
    template.guess("model", model)


def _max_age(template: ConfigTemplate, config: Config) -> dict[str, Any]:
    """`data.max_age` for dated spans. If it would refuse them now, they may be an archive, and it is only a comment."""
    if not config.data.window or config.data.max_age:
        return {}
    max_age = propose_max_age(config.data)
    if not max_age:
        return {}
    if why_too_old(config.data.model_copy(update={"max_age": max_age}), time.time()):
        template.comment("data.max_age", f"For a live feed, set it to {max_age}. The newest span is older than that.")
        return {"max_age": None}
    return {"max_age": max_age}


def _model_section(plan: ConversionPlan, config: Config) -> dict[str, Any]:
    task: str | None = config.model.task
    if not task and config.model.classes:
        task = "classification"
    section = {"task": task or guess_task(plan)}
    if not config.model.layers and not config.model.function:
        section |= {"type": None, "hidden": None}
    return section


def _split_section(plan: ConversionPlan, config: Config) -> dict[str, Any]:
    """A window's split is left to each run, as its newest span cannot show it."""
    split = plan.choice.rolling or plan.choice.split or config.split
    if plan.is_split_by_file or split.column or config.data.window:
        return {}
    chosen = split.model_dump(mode="json", exclude_defaults=True)
    if split.time:
        return chosen
    return split.shares | chosen


def _data_section(plan: ConversionPlan, config: Config, untyped: list[str]) -> dict[str, Any]:
    """The `untyped` columns get no stated type."""
    table = plan.table
    section: dict[str, Any] = {}
    if not config.data.query:
        section["path"] = None
    section["label"] = None
    if isinstance(table, CsvTable):
        section |= _shared_dialect(table.layouts)
    section["pack"] = _vectors(plan) or "none"
    # In a window, a type that the newest span suggests could not widen for another.
    if isinstance(table, CsvTable) and not config.data.window:
        packed = [name for vector in plan.packer.vectors for name in vector.columns]
        section["columns"] = _column_types(table, {*packed, *untyped})
    size = sum(source.size for source in table.sources)
    if isinstance(config.data.window, int):
        size *= config.data.window
    if size >= _LARGE_BYTES:
        section["compression"] = "gzip"
    return section


def _vectors(plan: ConversionPlan) -> dict[str, Any]:
    """The value of `data.pack`. Neighbouring columns are written as `first..last`."""
    order = [name for name in plan.table.reader.slots.by_name if name not in plan.labels]
    vectors = {}
    for vector in plan.packer.vectors:
        columns = list(vector.columns)
        is_packed = set(columns)
        start = next((index for index, name in enumerate(order) if name in is_packed), 0)
        if order[start : start + len(columns)] == columns:
            columns = [f"{columns[0]}..{columns[-1]}"]
        vectors[vector.name] = {"columns": columns, "shape": list(vector.shape)}
    return vectors


def _shared_dialect(layouts: list[CsvLayout]) -> dict[str, Any]:
    """How the files are written. A key holds for every file, so one in which they differ is left to be detected."""
    first, *others = map(_dialect_keys, layouts)
    return {key: value for key, value in first.items() if all(other[key] == value for other in others)}


def _dialect_keys(layout: CsvLayout) -> dict[str, Any]:
    dialect = layout.dialect
    delimiter_names = {mark: name for name, mark in DELIMITER_NAMES.items()}
    header: int | bool = layout.header_rows
    if layout.header_rows <= 1:
        header = bool(layout.header_rows)
    return {
        "encoding": layout.source.encoding,
        "delimiter": delimiter_names.get(dialect.delimiter, dialect.delimiter),
        "quote": dialect.quote or "none",
        "escape": dialect.escape or "none",
        "skip_spaces": dialect.skip_spaces,
        "header": header,
        "skip_lines": layout.skipped_lines,
    }


def _column_types(table: CsvTable, left_out: set[str]) -> dict[str, Any]:
    """The value of `data.columns`: each column's type, with its decimal mark or date order if it has one."""
    types: dict[str, Any] = {}
    for column in table.columns:
        if column.name in left_out or column.type == "empty" or len(column.orders) > 1:
            continue
        if column.type in ("integer", "boolean") and not table.has_seen_all:
            continue  # Stated, it could not widen for a row that the sample missed.
        if column.undecided or column.checks & CODE_BITS:
            continue  # Such a row may show that the column holds codes, or settle an ambiguity.
        details = {}
        if column.decimal == ",":
            details["decimal"] = ","
        if column.orders[0]:
            details["date_order"] = column.orders[0]
        types[column.name] = column.type
        if details:
            types[column.name] = {"type": column.type, **details}
    return types
