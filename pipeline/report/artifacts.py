"""Reads what a run's steps have stored, and notes what has been lost since."""

import csv
import io
import itertools
import os
from typing import Any, TypeVar

from ...components.formats.document import Document
from ...components.formats.examples import REJECTS_FILE, ExamplesMetadata
from ...components.formats.spreadsheet import escape_formula
from ...components.formats.statistics import read_statistics, statistics_file
from ...components.storage import files
from ..store.record import Run
from ..store.root import Store

Stored = TypeVar("Stored", bound=Document)
_REJECTS_BYTES = 100_000  # Less than the longest cell that `csv` accepts.


class LostError(Exception):
    """A file that the run made can no longer be read. The message is shown in place of what it held."""


def _unescaped(cell: str) -> str:
    return cell[1:] if escape_formula(cell[1:]) == cell else cell


def _without_cells(reject: dict[str, str]) -> dict[str, str]:
    """In a bad row, any cell may be an id or a name."""
    if any(quote in reject["reason"] for quote in "'\""):
        return reject | {"text": "", "reason": "a cell cannot be read"}
    return reject | {"text": ""}


class Artifacts:
    """Each reading is empty if the run never got that far, and raises `LostError` if the file is gone or damaged."""

    def __init__(self, run: Run, store: Store | None = None) -> None:
        self.run, self.store = run, store  # Without a store, the run's root leads to one.
        self.lost = False
        self._documents: dict[type, Any] = {}

    def lose(self, path: str, is_gone: bool) -> LostError:
        self.lost = True
        if is_gone and self.run.freed:
            return LostError("`rowmill gc` has freed the files behind this part.")
        return LostError(f"{path} {'is gone' if is_gone else 'is damaged, or was written by a later Rowmill'}.")

    def _read(self, key: str, name: str, parse: Any) -> Any:
        if key not in self.run.paths:
            return None
        path = os.path.join(self.run.paths[key], name)
        if not files.exists(path):
            raise self.lose(path, is_gone=True)
        try:
            return parse(path)
        except Exception as error:  # Each parser and file system has its own.
            raise self.lose(path, is_gone=False) from error

    def document(self, key: str, kind: type[Stored]) -> Stored | None:
        if kind not in self._documents:
            self._documents[kind] = self._read(key, kind.FILE, lambda _: kind.load(self.run.paths[key]))
        return self._documents[kind]

    def if_kept(self, key: str, kind: type[Stored]) -> Stored | None:
        """For a part of the page that can do without it."""
        try:
            return self.document(key, kind)
        except LostError:
            return None

    def statistics(self) -> dict[str, Any]:
        """TFDV's statistics of the training split, by feature."""

        def parse(_: str) -> dict[str, Any]:
            (dataset,) = read_statistics(self.run.paths["statistics"], "train").datasets
            return {feature.path.step[0]: feature for feature in dataset.features}

        return self._read("statistics", statistics_file("", "train"), parse) or {}

    def rejects(self, most: int) -> list[dict[str, str]]:
        """The first rejected rows: `file`, `line`, `reason` and `text`. The file may hold gigabytes."""

        def parse(path: str) -> list[dict[str, str]]:
            head = files.read(path, 0, _REJECTS_BYTES)
            rows = csv.DictReader(io.StringIO(head.decode(errors="replace").replace("\0", "␀"), newline=""))
            whole = (row for row in itertools.islice(rows, most) if row["text"] is not None)
            return [row | {"text": _unescaped(row["text"])} for row in whole]

        if not self.run.rejected_rows:
            return []
        rows = self._read("examples", REJECTS_FILE, parse) or []
        examples = self.if_kept("examples", ExamplesMetadata)
        if examples and examples.ids:
            return [_without_cells(row) for row in rows]
        return rows
