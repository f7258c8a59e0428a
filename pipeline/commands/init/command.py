"""`rowmill init`: a commented config that holds every guess, to be edited."""

import os
from typing import Any

import numpy as np
import pyarrow as pa

from ....components.example_gen.step import Plan, Request, newest_span, rehearse
from ....components.formats.schema import write_schema
from ....components.records.rows import Rows, concatenate
from ....components.storage import files, outputs, permissions
from ....components.system import events
from ....components.system.errors import ConfigError, DataError
from ....components.tables import names
from ....components.tables.csv.table import CsvTable
from ....components.tables.options import DELIMITER_NAMES
from ....components.transform.checks import check_sampled_input, sampled_task
from ...config.sections import Config
from ...config.settings import Settings, value_at, with_values
from ...config.steps import FUNCTIONS
from ...config.writing import commented_yaml
from ...running.preflight import check_columns
from ...running.protection import data_paths
from ..inspect import planned
from .pinned_schema import HEADING, pinned_schema

_SECTION_KEYS = {
    "data": ("window", "max_bad_rows", "drop", "missing", "compression"),
    "split": ("seed", "key"),
    "features": ("numbers", "categories", "exclude", "columns"),
    "model": (),
    "train": ("epochs", "batch_size", "learning_rate", "patience", "seed", "device"),
    "evaluate": ("thresholds", "slices", "max_drop", "max_drift"),
    "export": ("path",),
    "graph": ("extend",),
    "beam": ("workers",),
}
_LARGE_BYTES = 1_000_000_000
_PATH_KEYS = ("data.path", *FUNCTIONS, "evaluate.pinned_schema", "export.path")


def write_config(config: Config, output: str, schema: str | None = None) -> Settings:
    """Returns what it has written to `output`. Writes a pinned schema to `schema`."""
    if not files.is_local(output):
        raise ConfigError(f"A config is a local file, and {output} is not. Give another file with -o.")
    outputs.check_new(output, "-o")
    if schema:
        outputs.check_new(schema, "--schema")
        if os.path.realpath(schema) == os.path.realpath(output):
            raise ConfigError(f"-o and --schema both name {output}. Give two files.")
    config.check_runnable()
    features = config.features
    request = Request(config.data_for_training, config.split, tuple(features.exclude), tuple(features.columns))
    with planned(newest_span(request), config) as (plan, workers):
        try:  # Only a warning, as the config is where most of this is mended.
            rehearse(plan, workers)
            check_columns(config, plan.packer.slots.by_name)
            _check_labels(plan, config.model.task)
            refusal = ""
        except (ConfigError, DataError) as error:
            refusal = f"`rowmill run` will refuse this, and the guesses may be wrong. {error}"
        pinned = pinned_schema(plan) if schema else None
        for note in (*plan.notes(), *plan.choice.notes):
            events.emit(note)
        if refusal:
            events.warn(refusal)
        guesses: Settings = {
            "data": ({} if config.data.query else {"path": None}) | {"label": None} | _data_guesses(plan),
            "split": _split_guesses(plan, config),
            "model": {"task": config.model.task or ("classification" if config.model.classes else _task(plan))}
            | dict.fromkeys(() if config.model.layers or config.model.function else ("type", "hidden")),
            "evaluate": {"gates": "strict", "pinned_schema": schema and files.absolute(schema)},
        }
        unread = _unread_inputs(plan, config)
        if not guesses["model"]["task"]:
            unread += plan.labels
        for name in unread:  # Stated as text, it would stay text whatever data.missing says.
            guesses["data"].get("columns", {}).pop(name, None)
        if config.data.window:  # A type that the newest span suggests could not widen for another.
            guesses["data"].pop("columns", None)
        spans = config.data.window if isinstance(config.data.window, int) else 1
        if spans * sum(source.size for source in plan.table.sources) >= _LARGE_BYTES:
            guesses["data"]["compression"] = "gzip"
        stated, labels = guesses["data"].get("columns", {}), plan.labels
        open_columns = (one for one in plan.table.columns if one.name not in stated)
        left_open = [f"{one.name}: {one.type}" for one in open_columns if one.name in plan.packer.slots.by_name]
    given, everything = config.stated, config.model_dump(mode="json")
    document: Settings = {"version": 1, "name": config.history}
    for section, keys in _SECTION_KEYS.items():
        shown = {key: everything[section][key] for key in keys}
        own = guesses.get(section, {})
        document[section] = own | {key: own.get(key, value) for key, value in shown.items()} | given.get(section, {})
    document |= {section: own for section, own in given.items() if section not in document}
    document["data"]["label"] = labels if labels[1:] else labels[0]
    document["data"]["columns"] = stated | given["data"].get("columns", {})
    folder = os.path.dirname(os.path.abspath(output))

    def near(path: str) -> str:
        relative = os.path.relpath(path, folder) if os.path.isabs(path) else path
        return path if relative.startswith("../..") else relative

    paths = {key: near(path) for key in _PATH_KEYS if (path := value_at(document, key))}
    document = with_values(document, paths | config.data.paths_changed(near))
    text = commented_yaml(document, left_open).encode()
    outputs.check_new(output, "-o")  # Reading the data may have taken a while.
    if schema:
        outputs.check_new(schema, "--schema")
        write_schema(pinned, schema, HEADING)
        permissions.restrict(schema, data_paths(config))
    files.replace(output, text)
    permissions.restrict(output, data_paths(config))
    return document


def _check_labels(plan: Plan, task: str | None) -> None:
    for label in plan.labels:
        is_text, values = plan.packer.slots.by_name[label].type == "text", _sampled_values(plan, label)
        if is_text and task == "regression":
            raise DataError(f"The label {label!r} is read as text, so regression cannot predict it.")
        if len(values) < 1 + (is_text or task == "classification"):
            found = repr(values[0]) if values else "blank"
            raise DataError(f"The label {label!r} is {found} in every sampled row. Check data.label.")


def _sampled_values(plan: Plan, label: str) -> list[Any]:
    slots = plan.packer.slots
    if slots.by_name[label].is_list:
        raise DataError(
            f"The label {label!r} holds lists whose length varies, which no model predicts. Choose another."
        )
    rows = _sample(plan)
    if slots.by_name[label].type == "text":
        cells = rows.text(slots[label].start).filter(pa.array(rows.present(slots, label)[0]))
        return [cell.decode(errors="replace") for cell in cells.unique().to_pylist()]
    values = rows.numbers(slots, label)
    return np.unique(values[np.isfinite(values)]).tolist()


def _task(plan: Plan) -> str | None:
    """None if the labels differ in it, or if it is in doubt."""
    first, *others = (_task_of(plan, label) for label in plan.labels)
    return first if set(others) <= {first} else None


def _task_of(plan: Plan, label: str) -> str | None:
    slots = plan.packer.slots
    if slots.by_name[label].is_list:
        return None
    try:
        return sampled_task(slots.by_name[label], _sample(plan), slots)
    except DataError as error:
        events.warn(f"`rowmill run` will refuse this. {error}")
        return None


def _sample(plan: Plan) -> Rows:
    return concatenate([plan.packer.pack(rows) for rows, _ in plan.table.sample()], plan.packer.slots)


def _unread_inputs(plan: Plan, config: Config) -> list[str]:
    """Warns of the inputs that hold numbers or dates and are read as text, and returns them."""
    slots, features = plan.packer.slots, config.features
    if features.preprocessing_fn:
        return []
    settled = {names.find(name, slots.by_name) for name in (*plan.labels, *features.exclude, *features.columns)}
    sample, unread = _sample(plan), []
    for feature in slots.features:
        if feature.unused or feature.name in settled:
            continue
        try:
            check_sampled_input(feature, sample, slots)
        except DataError as error:
            events.warn(f"`rowmill run` will refuse this. {error}")
            unread.append(feature.name)
    return unread


def _split_guesses(plan: Plan, config: Config) -> Settings:
    """A window's split is left to each run, as its newest span cannot show it."""
    split = plan.choice.rolling or plan.choice.split or config.split
    if plan.is_split_by_file or split.column or config.data.window:
        return {}
    chosen = split.model_dump(mode="json", exclude_defaults=True)
    return chosen if split.time else split.shares | chosen


def _data_guesses(plan: Plan) -> Settings:
    packs: Settings = {
        vector.name: {"columns": list(vector.columns), "shape": list(vector.shape)} for vector in plan.packer.vectors
    }
    order = list(plan.table.reader.slots.by_name)
    for pack in packs.values():
        first, last = pack["columns"][0], pack["columns"][-1]
        between = [name for name in order[order.index(first) : order.index(last) + 1] if name not in plan.labels]
        if between == pack["columns"]:
            pack["columns"] = [f"{first}..{last}"]
    if not isinstance(plan.table, CsvTable):
        return {"pack": packs or "none"}
    delimiters = {mark: name for name, mark in DELIMITER_NAMES.items()}
    settings = [
        {
            "encoding": layout.source.encoding,
            "delimiter": delimiters.get(layout.dialect.delimiter, layout.dialect.delimiter),
            **{key: getattr(layout.dialect, key) or "none" for key in ("quote", "escape", "comment")},
            "skip_spaces": layout.dialect.skip_spaces,
            "header": layout.header_rows if layout.header_rows > 1 else bool(layout.header_rows),
            "skip_lines": layout.skipped_lines,
        }
        for layout in plan.table.layouts
    ]
    # A setting holds for every file, so one in which they differ is left to be detected.
    shared = {key: value for key, value in settings[0].items() if all(other[key] == value for other in settings)}
    if any(one.header and one.header[0].startswith(one.dialect.comment or "\0") for one in plan.table.layouts):
        shared.pop("comment", None)  # Stated, it would hide the header.
    packed, columns = {name for vector in plan.packer.vectors for name in vector.columns}, {}
    for column in plan.table.columns:
        if column.name in packed or column.type == "empty" or len(column.orders) > 1:
            continue
        if column.type in ("integer", "boolean") and not plan.table.has_seen_all:
            continue  # Stated, it could not widen for a row that the sample missed.
        spelling = {"decimal": ","} if column.decimal == "," else {}
        spelling |= {"date_order": column.orders[0]} if column.orders[0] else {}
        columns[column.name] = {"type": column.type, **spelling} if spelling else column.type
    return {**shared, "pack": packs or "none", "columns": columns}
