"""Writes a caller's frames as the files that `predict` and `evaluate` read, and keeps those files out of messages."""

import contextlib
import os
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...components.formats.preprocessing import Preprocessing
from ...components.formats.statistics import read_statistics
from ...components.inference.served import cached_model
from ...components.storage import files
from ...components.storage.scratch import temporary_folder
from ...components.system import events
from ...components.system.errors import DataError
from ...components.tables import names
from ...components.tables.frames import ArrowFrame, is_frame
from ...components.validation.training import required_inputs
from ..display.library_logs import quiet_in_kernel
from ..store.record import Run

# From `frames_as_files`, past contextlib, the public function and its wrapper in exports.py.
_CALLER_LEVEL = 5


@dataclass(frozen=True)
class FrameFiles:
    """A temporary folder for frames, and the notes of the call that reads them."""

    folder: str
    notes: list[events.Note]

    @property
    def warnings(self) -> list[str]:
        """The texts of the warnings so far."""
        return [self.without_folder(note.text) for note in self.notes if note.warning]

    def without_folder(self, text: str) -> str:
        """The caller gave a frame, and knows nothing of the file that stands for it."""
        return text.replace(self.folder + os.sep, "")

    def table_paths(self, tables: Mapping[str, Any]) -> dict[str, str]:
        """The absolute path of each table, by name. A frame is written first."""
        paths = {}
        for index, (name, table) in enumerate(tables.items()):
            if is_frame(table):
                paths[name] = self._write(_to_arrow(table), f"DataFrame-{index}")
            else:
                paths[name] = files.absolute(os.path.expanduser(table))
        return paths

    def write_rows(self, frame: Any, runs: Sequence[Run], query: bool, with_labels: bool = False) -> str:
        """Writes the rows for the runs' models, and returns the path. Their text is written as training saw it."""
        known_values: dict[str, list[str]] = {}
        needed = []
        for run in runs:
            if query and "main" in run.query:
                continue
            fitted = cached_model(run.paths["model"]).fitted
            features = required_inputs(fitted)
            if with_labels:
                features += [label.feature for label in fitted.labels]
            needed += [name for feature in features for name in (feature.name, *feature.columns)]
            values = _trained_values(run, fitted)
            known_values |= {
                feature.name: values.get(feature.name, []) for feature in features if feature.type == "text"
            }
        converted = _to_arrow(frame, needed)
        for name, known in known_values.items():
            column = names.find(name, converted.columns)
            if column:
                converted.format_as_trained(column, known)
        return self._write(converted, "DataFrame")

    def _write(self, frame: ArrowFrame, name: str) -> str:
        path = os.path.join(self.folder, name)
        with files.writer(path) as file:
            frame.write(file)
        return path


@contextlib.contextmanager
def frames_as_files() -> Iterator[FrameFiles]:
    """For the body of a public function. Afterwards, its warnings become the caller's `UserWarning`s."""
    # With a listener, the notes are not logged as well.
    with temporary_folder() as folder, events.gathered_notes() as notes, quiet_in_kernel():
        frames = FrameFiles(folder, notes)
        try:
            yield frames
        except DataError as error:
            if folder not in str(error):
                raise
            raise DataError(frames.without_folder(str(error)).replace("it to the file.", "it to the frame.")) from None
    for text in frames.warnings:
        warnings.warn(text, stacklevel=_CALLER_LEVEL)


def _to_arrow(frame: Any, needed_columns: Collection[str] = ()) -> ArrowFrame:
    """Converts the caller's frame. A column that cannot be stored is left out, or refused if it is needed."""
    needed = {names.normalize(name) for name in needed_columns}
    converted = ArrowFrame.of(frame, is_needed=lambda name: names.normalize(name) in needed)
    if not converted.columns:
        raise DataError("The frame has no column that can be read. Give it those that the model was trained on.")
    return converted


def _trained_values(run: Run, fitted: Preprocessing) -> dict[str, list[str]]:
    """By column, its categories or classes, and its commonest texts if the run's statistics still exist.

    A hashed column has only those.
    """
    values = {}
    statistics = "statistics" in run.paths and read_statistics(run.paths["statistics"], "train")
    if statistics:
        for feature in statistics.datasets[0].features:
            values[feature.path.step[0]] = [top.value for top in feature.string_stats.top_values]
    for category in fitted.categories:
        if category.method == "vocabulary":
            values.setdefault(category.feature, []).extend(map(str, category.values))
    for label in fitted.labels:
        values[label.feature.name] = label.class_names
    return values
