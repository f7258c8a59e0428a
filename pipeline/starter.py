"""`rowmill init`: a commented config that holds every guess, to be edited."""

import json
import os
import re
from typing import Any

import numpy as np

from ..components import events, files
from ..components.errors import ConfigError
from ..components.example_gen.inputs import POOLED
from ..components.example_gen.plan import Plan, Request
from ..components.records.rows import concatenate
from ..components.tables.csv_table import CsvTable
from ..components.tables.options import DELIMITER_NAMES
from ..components.transform.labels import suits_classification
from .config import Config, config_keys
from .inspection import planned
from .pinning import pinned_schema

_SECTION_KEYS = {
    "data": ("max_bad_rows", "drop", "missing", "compression"),
    "split": ("seed", "key"),
    "features": ("numbers", "categories", "exclude", "columns"),
    "model": (),
    "train": ("epochs", "batch_size", "learning_rate", "patience", "seed", "device"),
    "evaluate": ("thresholds", "slices", "max_drop", "max_drift"),
    "export": ("path",),
    "beam": ("workers",),
}
_PATH_KEYS = (
    ("data", "path"),
    ("features", "preprocessing_fn"),
    ("model", "function"),
    ("evaluate", "pinned_schema"),
    ("export", "path"),
)


def starter_config(config: Config, folder: str, schema: str | None = None) -> tuple[str, dict[str, Any]]:
    """The text of a config to be saved in `folder`, and its content. Writes a pinned schema to `schema`."""
    if schema and files.exists(schema):
        raise ConfigError(f"{schema} exists. Remove it, or give another file with --schema.")
    config.check_runnable()
    features = config.features
    with planned(
        Request(config.data_for_training, config.split, tuple(features.exclude), tuple(features.columns)), config
    ) as plan:
        if schema:
            files.write(schema, pinned_schema(plan).encode())
        for note in plan.notes():
            events.emit(note)
        guesses: dict[str, Any] = {
            "data": {"path": None, "label": None} | _data_guesses(plan),
            "split": config.split.shares,
            "model": {"task": _task(plan)}
            | dict.fromkeys(() if config.model.layers or config.model.function else ("type", "hidden")),
            "evaluate": {"pinned_schema": schema and files.absolute(schema)},
        }
        if POOLED not in plan.groups or config.split.column or config.split.time:
            guesses["split"] = {}
    given, everything = config.model_dump(mode="json", exclude_defaults=True), config.model_dump(mode="json")
    document: dict[str, Any] = {"version": 1, "name": config.history}
    for section, keys in _SECTION_KEYS.items():
        document[section] = (
            guesses.get(section, {}) | {key: everything[section][key] for key in keys} | given.get(section, {})
        )
    document["data"]["label"] = plan.labels if plan.labels[1:] else plan.labels[0]
    stated = guesses["data"].get("columns", {})
    left_open = [
        f"{column.name}: {column.type}"
        for column in plan.table.columns
        if column.name not in stated and column.name in plan.packer.slots.by_name
    ]
    document["data"]["columns"] = stated | given["data"].get("columns", {})
    for section, key in _PATH_KEYS:
        if (
            (path := document[section].get(key))
            and os.path.isabs(path)
            and not os.path.relpath(path, folder).startswith("../..")
        ):
            document[section][key] = os.path.relpath(path, folder)
    return _render(document, left_open), document


def _task(plan: Plan) -> str | None:
    """None if the labels differ in it."""
    first, *others = (_task_of(plan, label) for label in plan.labels)
    return first if set(others) <= {first} else None


def _task_of(plan: Plan, label: str) -> str:
    slots = plan.packer.slots
    feature = slots.by_name[label]
    if feature.type == "text":
        return "classification"
    values = concatenate([plan.packer.pack(rows) for rows, _ in plan.table.sample()], slots).numbers(slots, label)
    return (
        "classification"
        if suits_classification(feature, np.unique(values[np.isfinite(values)]).tolist())
        else "regression"
    )


def _data_guesses(plan: Plan) -> dict[str, Any]:
    packs: dict[str, Any] = {
        vector.name: {"columns": list(vector.columns), "shape": list(vector.shape)} for vector in plan.packer.vectors
    }
    order = list(plan.table.reader.slots.by_name)
    for pack in packs.values():
        first, last = pack["columns"][0], pack["columns"][-1]
        if [name for name in order[order.index(first) : order.index(last) + 1] if name not in plan.labels] == pack[
            "columns"
        ]:
            pack["columns"] = [f"{first}..{last}"]
    if not isinstance(plan.table, CsvTable):
        return {"pack": packs or "none"}
    settings = [
        {
            "encoding": layout.source.encoding,
            "delimiter": next(
                (name for name, mark in DELIMITER_NAMES.items() if mark == layout.dialect.delimiter),
                layout.dialect.delimiter,
            ),
            **{key: getattr(layout.dialect, key) or "none" for key in ("quote", "escape", "comment")},
            "skip_spaces": layout.dialect.skip_spaces,
            "header": layout.header_rows if layout.header_rows > 1 else bool(layout.header_rows),
            "skip_lines": layout.skipped_lines,
        }
        for layout in plan.table.layouts
    ]
    # A setting holds for every file, so one in which they differ is left to be detected.
    shared = {key: value for key, value in settings[0].items() if all(other[key] == value for other in settings)}
    if any(
        layout.header and layout.header[0].startswith(layout.dialect.comment or "\0") for layout in plan.table.layouts
    ):
        shared.pop("comment", None)  # Stated, it would hide the header.
    packed, columns = {name for vector in plan.packer.vectors for name in vector.columns}, {}
    for column in plan.table.columns:
        if column.name in packed or column.type == "empty" or len(column.orders) > 1:
            continue
        if column.type in ("integer", "boolean") and not plan.table.sampled_all:
            continue  # Stated, it could not widen for a row that the sample missed.
        spelling = (
            {"decimal": column.decimal}
            if column.decimal == ","
            else {"date_order": column.orders[0]}
            if column.orders[0]
            else {}
        )
        columns[column.name] = {"type": column.type, **spelling} if spelling else column.type
    return {**shared, "pack": packs or "none", "columns": columns}


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_spelled(key)}: {_spelled(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_spelled, value)) + "]"
    if (
        isinstance(value, str)
        and re.fullmatch(r"(?!(true|false|null|yes|no|on|off)$)[a-z_/.][\w./-]*(?<!\.\d)", value, re.IGNORECASE)
        and not re.match(r"\.\d", value)
    ):
        return value
    return json.dumps(round(value, 12) if isinstance(value, float) else value, ensure_ascii=False)


def _render(document: dict[str, Any], left_open: list[str]) -> str:
    fields = dict(config_keys())
    lines = ["# Every guess is written out here. Edit any of them, or remove one to have it worked out in each run."]

    def add(key: str, value: Any, indent: str) -> None:
        nested = isinstance(value, dict) and bool(value)
        line = f"{indent}{key.rpartition('.')[2]}:" + ("" if nested else f" {_spelled(value)}")
        lines.append(f"{line:<30}  # {fields[key].description}" if key in fields else line)
        lines.extend(
            f"{indent}  {_spelled(name)}: {_spelled(inner)}" for name, inner in (value.items() if nested else ())
        )

    for section, content in document.items():
        if not isinstance(content, dict):
            add(section, content, "")
            continue
        lines += ["", f"{section}:"]
        for key, value in content.items():
            add(f"{section}.{key}", value, "  ")
            if (section, key) == ("data", "columns") and left_open:
                lines.append("    # These are left to each run, as a row that was not sampled may show another type.")
                lines += [f"    # {' '.join(guess.split())}" for guess in left_open]
    return "\n".join(lines) + "\n"
