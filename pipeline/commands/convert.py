"""`rowmill convert`: ExampleGen's work alone, with neither TensorFlow nor TFX."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from typing_extensions import TypedDict

from ...components.example_gen.step import ConversionRequest, convert
from ...components.formats.examples import REJECTS_FILE, ExamplesMetadata
from ...components.formats.schema import SCHEMA_FILE
from ...components.storage import downloads, files, outputs, permissions
from ...components.system import events
from ..config.sections import Config
from ..running.folder_permissions import data_paths

# Beam, Arrow and Numba import these if they are installed, and local work needs none of them.
_UNUSED_MODULES = (
    *("apitools", "google.api_core", "google.auth", "google.cloud", "boto3", "bson", "pymongo"),
    *("IPython", "scipy.linalg"),
)


class ConvertedSplit(TypedDict):
    rows: int
    files: list[str]


class ConversionReport(TypedDict):
    """What `convert --json` prints."""

    rows: int
    rejected_rows: int
    splits: dict[str, ConvertedSplit]
    features: dict[str, str]
    shapes: dict[str, list[int]]
    lists: list[str]  # The features whose length varies.
    paths: dict[str, str]
    warnings: list[str]


class _NoPandas:
    """Arrow imports pandas from compiled code, which on Python 3.13 takes a None in `sys.modules` for the module."""

    @staticmethod
    def find_spec(name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def skip_unused_imports(config: Config, folder: str) -> None:
    """Halves the start-up of local work, by hiding from this process what Beam, Arrow and Numba load if they can."""
    paths = (config.data.path or "", *config.data.tables.values(), *config.split.files.values(), folder)
    if not config.beam.args and all(map(files.is_local, paths)):
        for module in _UNUSED_MODULES:
            sys.modules.setdefault(module, None)  # type: ignore[arg-type]
        sys.meta_path.insert(0, _NoPandas)


@contextlib.contextmanager
def _output_folder(folder: str, data: list[str]) -> Iterator[None]:
    """Makes a new folder as closed as the data. A conversion that fails does not leave it behind."""
    outputs.check_folder(folder, "Give a folder for the TFRecords.")
    is_new = permissions.make_folder(folder, data)
    try:
        yield
    except BaseException:
        if is_new and not os.listdir(folder):
            os.rmdir(folder)
        raise


def convert_table(config: Config, folder: str) -> ConversionReport:
    """Writes the config's table to `folder` as TFRecords. The rows are split only if the config has a `split`."""
    split = None
    if "split" in config.model_fields_set:
        split = config.split
    request = ConversionRequest(config.data, split, tuple(config.features.exclude))
    folder = files.absolute(folder)
    data = data_paths(config)
    with events.gathered_notes() as notes, downloads.caching_downloads(), _output_folder(folder, data):
        table = convert(request, folder, config.beam.arguments())
    side_files = {"schema": SCHEMA_FILE}
    if table.rejected_rows:
        side_files["rejects"] = REJECTS_FILE
    for name in (ExamplesMetadata.FILE, *side_files.values(), *(shard.path for shard in table.whole.shards)):
        permissions.restrict(os.path.join(folder, name), data)
    return {
        "rows": table.whole.rows,
        "rejected_rows": table.rejected_rows,
        "splits": {
            name: {"rows": part.rows, "files": [os.path.join(folder, shard.path) for shard in part.shards]}
            for name, part in table.splits.items()
        },
        "features": {feature.name: feature.kind for feature in table.features},
        "shapes": {feature.name: list(feature.shape) for feature in table.features if feature.shape},
        "lists": [feature.name for feature in table.features if feature.is_list],
        "paths": {key: os.path.join(folder, name) for key, name in side_files.items()},
        "warnings": [note.text for note in notes if note.warning],
    }
