"""`rowmill init`: a commented config that holds every guess, to be edited."""

import os

from ....components.example_gen.step import ConversionPlan, ConversionRequest, check_rows, newest_span
from ....components.formats.schema import write_schema
from ....components.storage import files, outputs, permissions
from ....components.storage.atomic import write_atomically
from ....components.system import events
from ....components.system.errors import ConfigError, DataError
from ....components.workers.tasks import Workers
from ...config.dotted_keys import Settings, value_at, with_values
from ...config.sections import Config
from ...config.steps import FUNCTION_KEYS
from ...config.writing import commented_yaml
from ...running.folder_permissions import data_paths
from ...running.preflight import check_columns
from ..inspect import planned
from .guesses import guess_settings
from .pinned_schema import HEADING, pinned_schema
from .sample_checks import check_labels

# The keys that are written even where they have their defaults, because users often change them.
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
_PATH_KEYS = ("data.path", *FUNCTION_KEYS, "evaluate.pinned_schema", "export.path")


def write_config(config: Config, output: str, schema: str | None = None) -> Settings:
    """Writes `config` and the guesses about its data to `output`, and returns that. Writes a schema to `schema`."""
    _check_outputs(output, schema)
    config.check_runnable()
    features = config.features
    request = ConversionRequest(
        config.data_for_training, config.split, tuple(features.exclude), tuple(features.columns)
    )
    with planned(newest_span(request), config) as (plan, workers):
        refusal = _why_refused(plan, workers, config)
        if schema:
            pinned = pinned_schema(plan)
        for note in (*plan.notes(), *plan.choice.notes):
            events.emit(note)
        if refusal:  # Only a warning, as the config is where most of this is fixed.
            events.warn(f"`rowmill run` will refuse this, and the guesses may be wrong. {refusal}")
        guesses = guess_settings(plan, config)
        guesses["evaluate"] = {"gates": "strict", "pinned_schema": schema and files.absolute(schema)}
        document = _document(config, guesses, plan.labels)
        unstated_types = [
            f"{column.name}: {column.type}"
            for column in plan.table.columns
            if column.name in plan.packer.slots.by_name and column.name not in guesses["data"].get("columns", {})
        ]
    document = _with_relative_paths(document, config, os.path.dirname(os.path.abspath(output)))
    text = commented_yaml(document, unstated_types).encode()
    _check_outputs(output, schema)  # Again, as reading the data may have taken a while.
    if schema:
        write_schema(pinned, schema, HEADING)
        permissions.restrict(schema, data_paths(config))
    write_atomically(output, text)
    permissions.restrict(output, data_paths(config))
    return document


def _check_outputs(output: str, schema: str | None) -> None:
    """Refuses paths that exist already, or that cannot be told apart."""
    if not files.is_local(output):
        raise ConfigError(f"A config is a local file, and {output} is not. Give another file with -o.")
    outputs.check_new(output, "-o")
    if schema:
        outputs.check_new(schema, "--schema")
        if os.path.realpath(schema) == os.path.realpath(output):
            raise ConfigError(f"-o and --schema both name {output}. Give two files.")


def _why_refused(plan: ConversionPlan, workers: Workers, config: Config) -> str:
    """Reads the data as a run would, and returns the message with which a run would stop. Empty if it would not."""
    try:
        check_rows(plan, workers)
        check_columns(config, plan.packer.slots.by_name)
        check_labels(plan, config.model.task)
    except (ConfigError, DataError) as error:
        return str(error)
    return ""


def _document(config: Config, guesses: Settings, labels: list[str]) -> Settings:
    """The config to write. What the user has stated goes before a guess, and a guess before a default."""
    stated = config.stated
    resolved = config.model_dump(mode="json")
    document: Settings = {"version": 1, "name": config.history}
    for section, keys in _SECTION_KEYS.items():
        values = dict(guesses.get(section, {}))
        for key in keys:
            values.setdefault(key, resolved[section][key])
        document[section] = values | stated.get(section, {})
    for section, values in stated.items():
        document.setdefault(section, values)
    document["data"]["label"] = labels if len(labels) > 1 else labels[0]
    document["data"]["columns"] = guesses["data"].get("columns", {}) | stated["data"].get("columns", {})
    return document


def _with_relative_paths(document: Settings, config: Config, folder: str) -> Settings:
    """Makes the paths that are near `folder` relative to it, so that the project can be moved as a whole."""

    def shortened(path: str) -> str:
        if not os.path.isabs(path):
            return path
        relative = os.path.relpath(path, folder)
        if relative.startswith("../.."):
            return path
        return relative

    paths = {key: shortened(value_at(document, key)) for key in _PATH_KEYS if value_at(document, key)}
    return with_values(document, paths | config.data.map_query_paths(shortened))
