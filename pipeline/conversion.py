"""`rowmill convert`: ExampleGen's work alone, with neither TensorFlow nor TFX."""

import os
import sys
from typing import Any

from ..components import files
from ..components.errors import ConfigError
from ..components.example_gen.convert import REJECTS, convert
from ..components.example_gen.inputs import input_files
from ..components.example_gen.plan import Request
from ..components.records.examples import DESCRIPTION
from ..components.records.schema_text import schema_text
from .config import Config

_UNUSED_MODULES = (
    "apitools",
    "google.api_core",
    "google.auth",
    "google.cloud",
    "boto3",
    "bson",
    "pymongo",
    "IPython",
    "scipy.linalg",
)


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


def convert_table(config: Config, folder: str) -> dict[str, Any]:
    """Converts to `folder`, and returns what `--json` prints."""
    split = config.split if "split" in config.model_fields_set else None
    folder = files.absolute(folder)
    if files.is_file(folder):
        raise ConfigError(f"{folder} is a file. Give a folder for the TFRecords.")
    inputs = [path for group in input_files(config.data, split).values() for path in group]
    if files.exists(os.path.join(folder, DESCRIPTION)) and any(
        path.startswith(folder + os.sep) and "data_tfrecord-" in path for path in inputs
    ):
        raise ConfigError(f"{folder} holds the input, which the output would replace. Give another folder.")
    is_new = not files.exists(folder)
    try:
        table = convert(Request(config.data, split, tuple(config.features.exclude)), folder, config.beam.arguments())
    except BaseException:
        if is_new:
            files.remove(folder)
        raise
    schema = os.path.join(folder, "schema.pbtxt")
    files.write(schema, schema_text(table).encode())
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
