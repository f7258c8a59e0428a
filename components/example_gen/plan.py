"""Everything that ExampleGen works out before it converts: files, columns, splits and vectors."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..records.packing import VectorPacker
from ..system.errors import ConfigError
from ..system.events import Note
from ..system.wording import format_list
from ..tables import names
from ..tables.opening import open_table
from ..tables.sources import skipped_file_notes
from ..tables.sql.facts import QueryFacts
from ..tables.table import Table, TableNeeds
from ..workers.tasks import Workers
from .evidence.choice import ColumnRoles, SplitChoice
from .inputs import POOLED, input_files, split_by_name
from .options import DataOptions, SplitOptions
from .splits import HashSplitter, Splitter, choose_splitters, mark_split_column
from .vectors import numbered_runs, stated_vectors


@dataclass(frozen=True)
class ConversionRequest:
    data: DataOptions
    split: SplitOptions | None  # None: all rows stay together.
    unused: tuple[str, ...] = ()  # Columns that the model leaves out, which may stay ambiguous.
    kept_apart: tuple[str, ...] = ()  # Columns with settings of their own, which are never packed unasked.
    is_part: bool = False  # See `TableNeeds`.
    query_facts: QueryFacts = field(default_factory=QueryFacts)  # Filled in once the query has run.

    @classmethod
    def of(cls, parameters: Mapping[str, str]) -> "ConversionRequest":
        """From ExampleGen's execution properties."""
        unused, kept_apart = (tuple(json.loads(parameters[name])) for name in ("unused", "kept_apart"))
        sections = (
            DataOptions.model_validate_json(parameters["data"]),
            SplitOptions.model_validate_json(parameters["split"]),
        )
        return cls(*sections, unused, kept_apart)


class ConversionPlan:
    def __init__(self, request: ConversionRequest, workers: Workers) -> None:
        self.request = request
        data, split = request.data, request.split
        if split:
            _check_shares(split)
        self.groups = input_files(data, split)
        needs = TableNeeds(data.labels, request.unused, shards=data.shards, is_part=request.is_part)
        if data.query:
            from ..tables.sql.table import QueryTable

            self.table: Table = (queried := QueryTable(data, data, needs, workers))
            request.query_facts.update(queried.facts)
        else:
            self.table = open_table(list(self.groups.values()), data, needs, workers)
        folders = [os.path.join(data.path or "", own) for own in split.files.values()] if split else []
        folders = folders or list(filter(None, [data.path, *data.tables.values()]))
        self._skipped = [note for folder in folders for note in skipped_file_notes(folder)]
        self.update()

    @property
    def is_split_by_file(self) -> bool:
        return POOLED not in self.groups

    def update(self) -> None:
        """Derives the rest from the table's columns, which a pass over the data may have changed."""
        data, slots = self.request.data, self.table.reader.slots
        packs = data.pack if isinstance(data.pack, dict) else {}
        self.labels = []
        for label in data.labels:
            if label not in slots.by_name and names.find(label, data.drop):
                raise ConfigError(f"data.drop lists the label {label!r}. Take it out.")
            self.labels.append(names.require(label, [*slots.by_name, *packs], "data.label"))
        if len(set(self.labels)) < len(self.labels):
            raise ConfigError(f"data.label names a column twice: {format_list(data.labels)}. Remove one.")
        self.split_by(SplitChoice(self.request.split))
        slots = mark_split_column(slots, self.splitters)
        if data.pack == "auto":
            given = (*self.labels, *self.request.unused, *self.request.kept_apart)
            apart = set(filter(None, (names.find(name, slots.by_name) for name in given)))
            vectors = numbered_runs(slots, apart, lambda: [rows for rows, _ in self.table.sample()])
        else:
            vectors = stated_vectors(packs, slots, self.labels)
        self.packer = VectorPacker(slots, vectors)
        time = (split := self.request.split) and split.time
        if self.request.is_part and time and not names.find(time, self.packer.slots.by_name):
            raise ConfigError(f"data.pack takes {time!r}, which a window needs for split.time. Leave it out there.")

    def split_by(self, choice: SplitChoice) -> None:
        self.choice = choice
        slots = self.table.reader.slots
        self.splitters: list[Splitter] = choose_splitters(choice.split, list(self.groups), slots, choice.identity)

    @property
    def columns(self) -> ColumnRoles:
        known = self.table.reader.slots.by_name
        excluded = (names.find(name, known) for name in self.request.unused)
        packed = {column for vector in self.packer.vectors for column in vector.columns}
        return ColumnRoles([label for label in self.labels if label in known], list(filter(None, excluded)), packed)

    def notes(self) -> list[Note]:
        notes = self._skipped + self.table.notes() + self.packer.notes()
        for given, found in zip(self.request.data.labels, self.labels, strict=True):
            if given != found:
                notes.append(Note(f"The label {given!r} is the column {found!r}."))
        if self.is_split_by_file:
            splits = "; ".join(f"{name}: {format_list(paths, 2)}" for name, paths in self.groups.items())
            carved = " Eval is a part of the training files." if isinstance(self.splitters[0], HashSplitter) else ""
            notes.append(Note(f"Split by file (split.files). {splits}.{carved}"))
        elif self.request.split and not self.request.data.query and split_by_name(self.groups[POOLED]):
            key = "split.time" if self.request.split.time else "split.column"
            notes.append(Note(f"The files are named for splits, and {key} goes before their names."))
        return notes


def _check_shares(split: SplitOptions) -> None:
    """`train: 4, eval: 1` may be meant as a ratio."""
    largest = max(split.shares, key=lambda name: split.shares[name])
    if (split.train or 0) > 1 and getattr(split, largest) is None:
        raise ConfigError(
            f"The shares in split are read as percentages, which leaves {split.shares[largest]:.0%} for {largest}. "
            f"Set split.{largest}."
        )
