"""Everything that ExampleGen works out before it converts: files, columns, splits and vectors."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ..formats.examples import InputFile
from ..records.features import Feature
from ..records.packing import VectorPacker
from ..records.rows import Slots
from ..system.errors import ConfigError
from ..system.events import Note
from ..system.wording import format_list
from ..tables import names
from ..tables.folders.partitions import partition_of
from ..tables.opening import open_table
from ..tables.sources import skipped_file_notes
from ..tables.sql.facts import QueryFacts
from ..tables.table import Table, TableNeeds
from ..workers.tasks import Workers
from .evidence.choice import ColumnRoles, SplitChoice, find_columns
from .evidence.sampling import ShardLimit
from .inputs import POOLED, group_files, input_files, split_by_name
from .options import DataOptions, SplitOptions
from .splits import HashSplitter, Splitter, TimeSplitter, choose_splitters, mark_split_column
from .vectors import numbered_runs, stated_vectors

if TYPE_CHECKING:
    from ..tables.sql.spans import SpansTable


@dataclass(frozen=True)
class ConversionRequest:
    """What to convert, and how to split it."""

    data: DataOptions
    split: SplitOptions | None  # None: all rows stay together.
    unused: tuple[str, ...] = ()  # Columns that the model leaves out, which may stay ambiguous.
    kept_apart: tuple[str, ...] = ()  # Columns with settings of their own, which are never packed unasked.
    span_files: Sequence[str] = ()  # Set if the table is one span of a window.
    is_queried: bool = False  # That span is read by a query, and so is kept as Parquet too.
    spans: "SpansTable | None" = None  # The window, if the query is over one.
    limit: ShardLimit | None = None  # If only an excerpt is to be converted.
    query_facts: QueryFacts = field(default_factory=QueryFacts)  # Filled in once the query has run.

    @classmethod
    def of(cls, parameters: Mapping[str, str]) -> "ConversionRequest":
        """The request in ExampleGen's execution properties."""
        return cls(
            data=DataOptions.model_validate_json(parameters["data"]),
            split=SplitOptions.model_validate_json(parameters["split"]),
            unused=tuple(json.loads(parameters["unused"])),
            kept_apart=tuple(json.loads(parameters["kept_apart"])),
        )

    @property
    def is_part(self) -> bool:
        return bool(self.span_files)

    def with_data(self, **changes: object) -> "ConversionRequest":
        """A copy with other values for these keys of `data`."""
        return replace(self, data=self.data.model_copy(update=changes))

    def input_files(self) -> dict[str, list[str]]:
        """The files of each split, or all of them under `POOLED` if their rows are to be split."""
        if self.span_files:
            return group_files(self.span_files, self.split)
        return input_files(self.data, self.split)

    def identity(self, inputs: Sequence[InputFile]) -> dict[str, object]:
        """All that the records of these `inputs` depend on besides the code, as JSON. It holds no path."""
        identity: dict[str, object] = {
            "files": [(file.get("table", file["split"]), file["sha256"]) for file in inputs],
            "data": self.data.model_dump(mode="json", exclude={"path", "tables", "database", "chunk_bytes", "until"}),
            "is_queried": self.is_queried,
            "unused": self.unused,
        }
        if not self.data.database:
            identity["partitions"] = [partition_of(file["path"]) for file in inputs]
        if self.split:
            identity["split"] = self.split.model_dump(mode="json", exclude={"files"})
        if self.data.pack == "auto":
            identity["kept_apart"] = self.kept_apart
        return identity


class ConversionPlan:
    """A request's opened table, with its labels, split and vectors. A pass over the data may change those."""

    groups: dict[str, list[str]]  # The input files of each split, or all of them under `POOLED`.
    table: Table
    first_rows: list[int]  # For a query over a window: each shard's first row, numbered within its span.
    labels: list[str]  # By their names in the table.
    choice: SplitChoice
    splitters: list[Splitter]  # One for each of the `groups`.
    packer: VectorPacker  # Its `slots` have the features that are written.

    def __init__(self, request: ConversionRequest, workers: Workers) -> None:
        self.request = replace(request, spans=None)  # A plan is sent to workers, and the span cache cannot be.
        data = request.data
        if request.split:
            _check_shares(request.split)
        self.groups = request.input_files()
        needs = TableNeeds(data.labels, request.unused, shards=data.shards, is_part=request.is_part)
        if request.limit and request.limit.skims:
            needs = replace(needs, skims=not (data.query or request.is_queried))
        if data.query:
            from ..tables.sql.table import QueryTable

            query_table = QueryTable(data, data, needs, workers, request.spans)
            request.query_facts.update(query_table.facts)
            self.table = query_table
        else:
            self.table = open_table(list(self.groups.values()), data, needs, workers)
        if request.limit and not request.is_queried:
            request.limit.apply(self.table, data.path, self.groups)
        self.first_rows = []
        if request.spans:
            self.first_rows = [shard.first_row for shard in request.spans.shards]
        self._skipped_notes = [note for path in _searched_paths(request) for note in skipped_file_notes(path)]
        self.update()

    @property
    def is_split_by_file(self) -> bool:
        return POOLED not in self.groups

    def update(self) -> None:
        """Derives the labels, the stated split and the vectors from the table's columns, as they are typed now."""
        split = self.request.split
        self.labels = self._find_labels()
        self.split_by(SplitChoice(split))
        slots = mark_split_column(self.table.reader.slots, self.splitters)
        self.packer = VectorPacker(slots, self._choose_vectors(slots))
        if self.request.is_part and split and split.time and not names.find(split.time, self.packer.slots.by_name):
            raise ConfigError(
                f"data.pack takes {split.time!r}, which a window needs for split.time. Leave it out there."
            )

    def _find_labels(self) -> list[str]:
        """The column, or the vector in `data.pack`, that each name in `data.label` stands for."""
        data = self.request.data
        columns = self.table.reader.slots.by_name
        candidates = list(columns)
        if isinstance(data.pack, dict):
            candidates += data.pack
        labels = []
        for label in data.labels:
            if label not in columns and names.find(label, data.drop):
                raise ConfigError(f"data.drop lists the label {label!r}. Take it out.")
            labels.append(names.require(label, candidates, "data.label"))
        if len(set(labels)) < len(labels):
            raise ConfigError(f"data.label names a column twice: {format_list(data.labels)}. Remove one.")
        return labels

    def _choose_vectors(self, slots: Slots) -> list[Feature]:
        pack = self.request.data.pack
        if isinstance(pack, dict):
            return stated_vectors(pack, slots, self.labels)
        if pack != "auto":
            return []
        kept_apart = find_columns([*self.labels, *self.request.unused, *self.request.kept_apart], slots)
        return numbered_runs(slots, set(kept_apart), lambda: [rows for rows, _ in self.table.sample()])

    def split_by(self, choice: SplitChoice) -> None:
        """Replaces `choice`, and the `splitters` that carry it out."""
        self.choice = choice
        self.splitters = choose_splitters(choice.split, list(self.groups), self.table.reader.slots, choice.identity)
        if choice.eval_from is not None:
            self.splitters[0] = TimeSplitter(("train", "eval"), choice.later_in, (choice.eval_from,), undated=0)

    @property
    def columns(self) -> ColumnRoles:
        """Which of the table's columns are labels, which the model leaves out, and which are packed."""
        slots = self.table.reader.slots
        return ColumnRoles(
            labels=[label for label in self.labels if label in slots.by_name],
            excluded=find_columns(self.request.unused, slots),
            packed={column for vector in self.packer.vectors for column in vector.columns},
        )

    def notes(self) -> list[Note]:
        """What to tell the user of the files and the columns. The notes on a chosen split are in `choice`."""
        split = self.request.split
        notes = self._skipped_notes + self.table.notes() + self.packer.notes()
        for given, column in zip(self.request.data.labels, self.labels, strict=True):
            if given != column:
                notes.append(Note(f"The label {given!r} is the column {column!r}."))
        if self.is_split_by_file:
            listed = "; ".join(f"{name}: {format_list(paths, 2)}" for name, paths in self.groups.items())
            text = f"Split by file (split.files). {listed}."
            if isinstance(self.splitters[0], HashSplitter):
                text += " Eval is a part of the training files."
            notes.append(Note(text))
        elif split and not self.request.data.query and split_by_name(self.groups[POOLED]):
            key = "split.time" if split.time else "split.column"
            notes.append(Note(f"The files are named for splits, and {key} goes before their names."))
        return notes


def _searched_paths(request: ConversionRequest) -> list[str]:
    """The files, folders and globs in which the request's input files were looked for."""
    data = request.data
    if request.split and request.split.files:
        return [os.path.join(data.path or "", pattern) for pattern in request.split.files.values()]
    if data.window or request.is_part:  # The listing of the spans has told of what it skipped.
        return list(data.tables.values())
    return [path for path in (data.path, *data.tables.values()) if path]


def _check_shares(split: SplitOptions) -> None:
    """Refuses percentages whose remainder is the largest share, as `train: 4, eval: 1` may be meant as a ratio."""
    largest = max(split.shares, key=lambda name: split.shares[name])
    if (split.train or 0) > 1 and getattr(split, largest) is None:
        raise ConfigError(
            f"The shares in split are read as percentages, which leaves {split.shares[largest]:.0%} for {largest}. "
            f"Set split.{largest}."
        )
