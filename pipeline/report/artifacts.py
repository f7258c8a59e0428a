"""Reads what a run's steps have stored, and notes what has been lost since."""

import csv
import io
import itertools
import os
from collections.abc import Callable
from typing import Any, TypeVar

from ...components.formats.document import Document
from ...components.formats.evaluation import Evaluation
from ...components.formats.examples import REJECTS_FILE, ExamplesMetadata
from ...components.formats.spreadsheet import escape_formula
from ...components.formats.statistics import read_statistics, statistics_file
from ...components.storage import files
from ..store.record import Run
from ..store.root import Store

_Document = TypeVar("_Document", bound=Document)
_Parsed = TypeVar("_Parsed")
# How much of the rejected rows' file is read. It is less than the longest cell that `csv` accepts.
_REJECTS_BYTES = 100_000


class LostArtifactError(Exception):
    """A file that the run made can no longer be read. The message is shown in place of what it held."""


def _unescape_formula(cell: str) -> str:
    if escape_formula(cell[1:]) == cell:
        return cell[1:]
    return cell


def _without_cells(reject: dict[str, str]) -> dict[str, str]:
    """Hides a rejected row's text, and a reason that quotes it. In a bad row, any cell may be a hidden column's."""
    if any(quote in reject["reason"] for quote in "'\""):
        return reject | {"text": "", "reason": "a cell cannot be read"}
    return reject | {"text": ""}


class RunArtifacts:
    """Reads a run's files. A `key` is one of `run.paths`.

    Each reading is empty if the run never got that far, and raises `LostArtifactError` if the file is gone or damaged.
    """

    def __init__(self, run: Run, store: Store | None = None) -> None:
        self.run = run
        self._store = store
        self.has_lost_files = False  # Whether any reading so far has failed.
        self._documents: dict[type, Any] = {}

    @property
    def store(self) -> Store:
        """The one that was given, or else the one that the run's root leads to."""
        self._store = self._store or Store(self.run.root)
        return self._store

    def _read(self, key: str, name: str, parse: Callable[[str], _Parsed]) -> _Parsed | None:
        """What `parse` makes of the path of the file with this name."""
        if key not in self.run.paths:
            return None
        path = os.path.join(self.run.paths[key], name)
        if not files.exists(path):
            self.has_lost_files = True
            if self.run.freed:
                raise LostArtifactError("`rowmill gc` has freed the files behind this part.")
            raise LostArtifactError(f"{path} is gone.")
        try:
            return parse(path)
        except Exception as error:  # Each parser and file system has its own.
            self.has_lost_files = True
            raise LostArtifactError(f"{path} is damaged, or was written by a later Rowmill.") from error

    def document(self, key: str, kind: type[_Document]) -> _Document | None:
        """The JSON document of this class. It is read once."""
        if kind not in self._documents:
            self._documents[kind] = self._read(key, kind.FILE, lambda _: kind.load(self.run.paths[key]))
        return self._documents[kind]

    def if_kept(self, key: str, kind: type[_Document]) -> _Document | None:
        """Like `document`, but None if it is lost: for a part of the page that can do without it."""
        try:
            return self.document(key, kind)
        except LostArtifactError:
            return None

    def evaluation(self) -> Evaluation | None:
        """None too if the Evaluator did not score the split that decides."""
        evaluation = self.document("evaluation", Evaluation)
        if evaluation and self.run.headline_split in evaluation.splits:
            return evaluation
        return None

    def statistics(self) -> dict[str, Any]:
        """TFDV's statistics of the training split, by feature."""

        def parse(_: str) -> dict[str, Any]:
            (dataset,) = read_statistics(self.run.paths["statistics"], "train").datasets
            return {feature.path.step[0]: feature for feature in dataset.features}

        return self._read("statistics", statistics_file("", "train"), parse) or {}

    def rejects(self, count: int) -> list[dict[str, str]]:
        """The first rejected rows: `file`, `line`, `reason` and `text`. The file may hold gigabytes."""

        def parse(path: str) -> list[dict[str, str]]:
            head = files.read(path, 0, _REJECTS_BYTES)
            text = head.decode(errors="replace").replace("\0", "␀")
            rows = csv.DictReader(io.StringIO(text, newline=""))
            whole = (row for row in itertools.islice(rows, count) if row["text"] is not None)  # The last may be cut.
            return [row | {"text": _unescape_formula(row["text"])} for row in whole]

        if not self.run.rejected_rows:
            return []
        rows = self._read("examples", REJECTS_FILE, parse) or []
        examples = self.if_kept("examples", ExamplesMetadata)
        if not examples or examples.ids or self.run.setting("data.drop") or self.run.setting("features.exclude"):
            return [_without_cells(row) for row in rows]
        return rows
