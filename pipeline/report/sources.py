"""Reads what a run's steps have stored. The components' own readers would import NumPy, Arrow and Numba."""

import csv
import functools
import io
import itertools
import os
from typing import Any

from ...components import files
from ..runs import Run

_VERSION = 1  # Of each JSON file that is read here.
_REJECTS_BYTES = 100_000  # Less than the longest cell that `csv` accepts.


class LostError(Exception):
    """A file that the run made can no longer be read. The message is shown in place of what it held."""


class Sources:
    """Each property is empty if the run never got that far, and raises `LostError` if the file is gone or damaged."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.lost = False

    def lose(self, path: str, is_gone: bool) -> LostError:
        self.lost = True
        if is_gone and self.run.freed:
            return LostError("`rowmill gc` has freed the files behind this part.")
        return LostError(f"{path} {'is gone' if is_gone else 'is damaged, or was written by a later Rowmill'}.")

    def _read(self, key: str, name: str, parse: Any) -> Any:
        if key not in self.run.paths:
            return {}
        path = os.path.join(self.run.paths[key], name)
        if not files.exists(path):
            raise self.lose(path, is_gone=True)
        try:
            return parse(path)
        except Exception as error:  # Each parser and file system has its own.
            raise self.lose(path, is_gone=False) from error

    def _json(self, key: str, name: str) -> dict[str, Any]:
        return self._read(key, name, lambda path: files.read_json(path, _VERSION))

    @functools.cached_property
    def table(self) -> dict[str, Any]:
        return self._json("examples", "table.json")

    @functools.cached_property
    def anomalies(self) -> dict[str, Any]:
        return self._json("anomalies", "anomalies.json")

    @functools.cached_property
    def preprocessing(self) -> dict[str, Any]:
        return self._json("transform_graph", "preprocessing.json")

    @functools.cached_property
    def training(self) -> dict[str, Any]:
        return self._json("model_run", "training.json")

    @functools.cached_property
    def evaluation(self) -> dict[str, Any]:
        return self._json("evaluation", "evaluation.json")

    @functools.cached_property
    def statistics(self) -> dict[str, Any]:
        """TFDV's statistics of the training split, by feature."""

        def parse(path: str) -> dict[str, Any]:
            from tensorflow_metadata.proto.v0 import statistics_pb2

            (dataset,) = statistics_pb2.DatasetFeatureStatisticsList.FromString(files.read(path)).datasets
            return {feature.path.step[0]: feature for feature in dataset.features}

        return self._read("statistics", "Split-train/FeatureStats.pb", parse)

    def rejects(self, most: int) -> list[dict[str, str]]:
        """The first rejected rows: `file`, `line`, `reason` and `text`. The file may hold gigabytes."""

        def parse(path: str) -> list[dict[str, str]]:
            head = files.read(path, 0, _REJECTS_BYTES)
            rows = csv.DictReader(io.StringIO(head.decode(errors="replace").replace("\0", "␀"), newline=""))
            return [row for row in itertools.islice(rows, most) if row["text"] is not None]

        return self._read("examples", "rejects.csv", parse) if self.run.rejected_rows else []

    def if_kept(self, name: str) -> dict[str, Any]:
        """A property, for a part of the page that can do without it."""
        try:
            return getattr(self, name)
        except LostError:
            return {}
