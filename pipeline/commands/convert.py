"""`rowmill convert`: ExampleGen's work alone, with neither TensorFlow nor TFX."""

import os
import sys
from typing import Any

from typing_extensions import TypedDict

from ...components.example_gen.step import Request, convert, input_files
from ...components.formats.examples import REJECTS, Examples
from ...components.formats.schema import SCHEMA, schema_of, write_schema
from ...components.system import files
from ...components.system.errors import ConfigError
from ..config.sections import Config

_UNUSED_MODULES = (
    *("apitools", "google.api_core", "google.auth", "google.cloud", "boto3", "bson", "pymongo"),
    *("IPython", "scipy.linalg"),
)


class ConvertedSplit(TypedDict):
    rows: int
    files: list[str]


class Converted(TypedDict):
    rows: int
    rejected_rows: int
    splits: dict[str, ConvertedSplit]
    features: dict[str, str]
    shapes: dict[str, list[int]]
    paths: dict[str, str]


class _NoPandas:
    """Arrow imports pandas from compiled code, which on Python 3.13 takes a None in `sys.modules` for the module."""

    @staticmethod
    def find_spec(name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def skip_unused_imports(config: Config, folder: str) -> None:
    """Halves the start-up of local work, by hiding from this process what Beam, Arrow and Numba load if they can."""
    paths = (config.data.path or "", *config.split.files.values(), folder)
    if not config.beam.args and all(map(files.is_local, paths)):
        for module in _UNUSED_MODULES:
            sys.modules.setdefault(module, None)  # type: ignore[arg-type]
        sys.meta_path.insert(0, _NoPandas)


def convert_table(config: Config, folder: str) -> Converted:
    split = config.split if "split" in config.model_fields_set else None
    folder = files.absolute(folder)
    if files.is_file(folder):
        raise ConfigError(f"{folder} is a file. Give a folder for the TFRecords.")
    inputs = [path for group in input_files(config.data, split).values() for path in group]
    if Examples.is_in(folder) and any(path.startswith(folder + os.sep) and "data_tfrecord-" in path for path in inputs):
        raise ConfigError(f"{folder} holds the input, which the output would replace. Give another folder.")
    is_new = not files.exists(folder)
    try:
        table = convert(Request(config.data, split, tuple(config.features.exclude)), folder, config.beam.arguments())
    except BaseException:
        if is_new:
            files.remove(folder)
        raise
    write_schema(schema_of(table), schema := os.path.join(folder, SCHEMA))
    return {
        "rows": sum(part.rows for part in table.splits.values()),
        "rejected_rows": table.rejected_rows,
        "splits": {
            name: {"rows": part.rows, "files": [os.path.join(folder, shard.path) for shard in part.shards]}
            for name, part in table.splits.items()
        },
        "features": {feature.name: feature.kind for feature in table.features},
        "shapes": {feature.name: list(feature.shape) for feature in table.features if feature.shape},
        "paths": {"schema": schema, **({"rejects": os.path.join(folder, REJECTS)} if table.rejected_rows else {})},
    }
