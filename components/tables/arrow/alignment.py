"""Finds each column of a table in each of its files, whose schemas may differ."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ...records.features import ColumnFormat
from ...system.errors import ConfigError, DataError
from ...system.events import Note
from ...system.wording import format_list
from .. import names
from ..file_formats import JSON_LINES
from ..options import MAX_COLUMNS, ReadOptions
from ..sources import SourceFile
from ..table import TableNeeds
from ..vector_cells import need_vector_as_column
from .partitions import partition_of
from .parts import FileContents
from .reader import TypedFile
from .stored import NUMBERS, StoredType


def _with_parents(name: str) -> list[str]:
    return list(itertools.accumulate(name.split("."), "{}.{}".format))


@dataclass(frozen=True)
class ColumnFilter:
    """Says whether a column may be read, before all the names are known. To drop an object drops all that is in it."""

    only: frozenset[str] | None
    dropped: frozenset[str]

    @classmethod
    def by(cls, options: ReadOptions, needs: TableNeeds) -> "ColumnFilter":
        read = [*(needs.aliases.get(name, name) for name in needs.trained or ()), *(one.name for one in needs.vectors)]
        only = None if needs.trained is None else frozenset(map(names.normalize, read))
        return cls(only, frozenset(map(names.normalize, options.drop)))

    def __call__(self, name: str) -> bool:
        if self.only is not None:
            return names.normalize(name) in self.only
        return self.dropped.isdisjoint(_with_parents(names.normalize(name)))


class ColumnAlignment:
    """`options` and `needs` come out with the table's own spelling of each name."""

    def __init__(
        self, sources: Sequence[SourceFile], contents: Sequence[FileContents], options: ReadOptions, needs: TableNeeds
    ) -> None:
        self.options, self.needs, self._first = options, needs, sources[0].name
        self.dropped: Collection[str] = set()
        self.is_json = all(source.format == JSON_LINES for source in sources)
        partitions = [_add_partition(*file) for file in zip(sources, contents, strict=True)]
        present = _union(contents)
        lists = {name for one in contents for name, ways in one.columns.items() if any(way.is_list for way in ways)}
        asked = self._for_training(present) if needs.trained is None else self._as_trained(present, lists)
        # For each column and each way that it is stored, the first file and part that have it so.
        self.stored: dict[str, dict[StoredType, tuple[int, int]]] = {name: {} for name in asked}
        self.files, lacking = list[TypedFile](), defaultdict[str, list[str]](list)
        for at, (source, held) in enumerate(zip(sources, contents, strict=True)):
            own = {name: names.find(stored, held.columns) or stored for name, stored in asked.items()}
            for name, stored in own.items():
                self._refuse_unusable(source, held, stored)
                for way, part in held.columns.get(stored, {}).items():
                    self.stored[name].setdefault(way, (at, part))
                if stored in (present if source.format == JSON_LINES else held.columns):
                    continue
                is_input = needs.trained is not None and name not in needs.labels and name not in needs.aliases
                if is_input and _has_rows(held) and not _is_in_null_object(stored, _union([held])):
                    raise _absent(source.name, [name])
                lacking[name].append(source.name)
            renamed = {name: stored for name, stored in own.items() if name != stored}
            unit = "line" if source.format == JSON_LINES else "row"
            self.files.append(TypedFile(source.name, unit, partitions[at], renamed))
        self.notes = [
            Note(
                f"There is no column {name!r} in {format_list(where, 2)}, so it is missing in those rows.", warning=True
            )
            for name, where in itertools.islice(lacking.items(), 5)
        ]
        if len(lacking) > 5:
            self.notes.append(Note(f"Some files also lack {format_list(map(repr, list(lacking)[5:]))}.", warning=True))
        for name in sorted(one for one in present if one in self.dropped and present[one] - {"empty"}):
            if alike := [other for other in present if other.startswith(f"{name}.") and other not in self.dropped]:
                text = f"data.drop lists {name!r}, which also drops {format_list(map(repr, alike), 3)}."
                self.notes.append(Note(f"{text} Rename them to keep them.", warning=True))
        kinds = set[str]().union(*present.values())
        # Otherwise the writer has made strings of all values, or in JSON of all numbers.
        self.has_types = bool(kinds & NUMBERS if self.is_json else kinds - {"string", "cells", "empty"})

    def _refuse_unusable(self, source: SourceFile, held: FileContents, name: str) -> None:
        drop = ", or add it to data.drop" if self.needs.trained is None else ""
        drop += " and do not name it in data.query" * bool(drop and self.needs.shares_options)
        if name in held.twice:
            raise DataError(f"{source.name} has two columns {name!r}. Rename one{drop}.")
        for way in held.columns.get(name, ()):
            if way.kind == "unusable":
                fault = f"{source.name}: column {name!r} holds {way.what}, which Rowmill cannot use"
                raise DataError(f"{fault}. Turn it into columns or a flat list{drop}.")

    def _for_training(self, present: dict[str, set[str]]) -> dict[str, str]:
        def find(name: str, among: Collection[str], key: str) -> str | None:
            return names.find(name, among) if self.needs.shares_options else names.require(name, among, key)

        parents = dict.fromkeys(parent for name in present for parent in _with_parents(name)[:-1])
        found = (find(name, {**present, **parents}, "data.drop") for name in self.options.drop)
        self.dropped = dropped = {name for name in found if name is not None}
        kept = {
            name or "Unnamed: 0": name  # As pandas calls a row index.
            for name, kinds in present.items()
            # Where an object is null, it is no column of its own.
            if dropped.isdisjoint(_with_parents(name)) and not (name in parents and kinds == {"empty"})
        }
        if len(kept) > MAX_COLUMNS:
            raise DataError(f"{self._first} has over {MAX_COLUMNS:,} columns, which is the limit. Set data.drop.")
        if not kept and dropped:
            raise ConfigError("data.drop lists every column. Keep at least one.")
        if not kept:
            raise DataError(f"{self._first} has no columns. Check the export that wrote it.")
        stated = {find(name, present, "data.columns"): own for name, own in self.options.columns.items()}
        self.options = self.options.model_copy(update={"columns": stated})
        self.needs = replace(self.needs, unused=[names.find(name, kept) or name for name in self.needs.unused])
        return kept

    def _as_trained(self, present: Mapping[str, set[str]], lists: Collection[str]) -> dict[str, str]:
        """For each name that the model asks for, the files' own."""
        needs = self.needs
        for vector in needs.vectors:
            if (found := names.find(vector.name, present)) and not names.find(vector.columns[0], present):
                whole = ColumnFormat(vector.name, "float", shape=vector.shape)
                needs = need_vector_as_column(
                    needs, vector, whole if found in lists else ColumnFormat(vector.name, "text")
                )
        trained = needs.trained or {}
        asked = {name: names.find(needs.aliases.get(name, name), present) for name in trained}
        for name in (name for name in needs.aliases if not asked[name] and name not in needs.optional):
            names.require(needs.aliases[name], present, f"--keep, in {self._first}")
        optional = needs.optional if any(asked.values()) else ()
        gaps = [name for name in asked if _is_in_null_object(name, present)]
        asked |= {name: name for name in gaps if not asked[name] and name not in optional}
        if absent := [name for name in asked if not asked[name] and name not in optional]:
            raise _absent(self._first, absent)
        stated = {names.find(name, trained) or name: own for name, own in self.options.columns.items()}
        self.options, self.needs = self.options.model_copy(update={"columns": stated}), needs
        return {name: stored for name, stored in asked.items() if stored}


def _absent(file: str, columns: Sequence[str]) -> DataError:
    return DataError(
        f"{file} has no column {format_list(map(repr, columns))}, which the model needs. Add it to the file."
    )


def _has_rows(contents: FileContents) -> bool:
    return any(part.rows for part in contents.parts)


def _is_in_null_object(name: str, kinds: Mapping[str, set[str]]) -> bool:
    """An object that is null in every row has no fields, and so gives each of them as missing."""
    nulls = [parent for parent in _with_parents(name)[:-1] if kinds.get(parent) == {"empty"}]
    return any(not any(other.startswith(f"{parent}.") for other in kinds) for parent in nulls)


def _add_partition(source: SourceFile, contents: FileContents) -> dict[str, str]:
    """Adds the keys of the file's folders to its columns, unless it has them itself, and returns their values."""
    found = {key: value for key, value in partition_of(source.name).items() if not names.find(key, contents.columns)}
    contents.columns |= {key: {StoredType("cells"): 0} for key in found}
    return found


def _union(files: Sequence[FileContents]) -> dict[str, set[str]]:
    """The kinds of each column. A name that differs only in case from one in an earlier file is the same column."""
    union: dict[str, set[str]] = {}
    for contents in files:
        others = [name for name in union if name not in contents.columns]
        for name, ways in contents.columns.items():
            earlier = name not in union and names.find(name, others)
            union.setdefault(earlier or name, set()).update(way.kind for way in ways)
    return union
