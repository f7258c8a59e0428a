"""Finds each column of a table in each of its typed files, whose schemas may differ."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ...records.features import ColumnFormat
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import format_list
from .. import names, unification
from ..file_formats import JSON_LINES
from ..folders.partitions import partition_of
from ..options import MAX_COLUMNS, ReadOptions
from ..sources import SourceFile
from ..table import TableNeeds
from ..vector_cells import need_vector_as_column
from . import spark_vectors
from .parts import FileContents
from .reader import TypedFile
from .stored import NUMBERS, StoredType, parent_names

# Beyond this many, the columns that some files lack share one warning.
_MAX_ABSENCE_NOTES = 5
# Stands for the stored name of a column that a file lacks. The column's own name may be one that `data.rename` changes.
_ABSENT = "\0absent"

# For each column and each way that it is stored, the indexes of the first file and part that have it so.
_StoredTypes = Mapping[str, dict[StoredType, tuple[int, int]]]


class ColumnFilter:
    """Says whether a column may be read, before all the names are known. To drop an object drops all its fields."""

    def __init__(self, options: ReadOptions, needs: TableNeeds) -> None:
        self._dropped = set(map(names.fold_case, options.drop))  # A file may have `id` beside a dropped `_id`.
        self._is_prediction = needs.trained is not None
        wanted = [needs.aliases.get(name, name) for name in needs.trained or ()]
        wanted += [vector.name for vector in needs.vectors]
        self._wanted = set(map(names.normalize, [*wanted, *options.rename]))

    def __call__(self, name: str) -> bool:
        parent, _, field = names.normalize(name).rpartition(".")
        if names.normalize(name) in self._wanted or (field in spark_vectors.FIELDS and parent in self._wanted):
            return True
        name = names.fold_case(name)
        return not self._is_prediction and self._dropped.isdisjoint([*parent_names(name), name])


class ColumnAlignment:
    """The columns to read from typed files, and how each file names and stores them.

    `options` and `needs` are the given ones, with each column named as the table names it.
    """

    def __init__(
        self, sources: Sequence[SourceFile], contents: Sequence[FileContents], options: ReadOptions, needs: TableNeeds
    ) -> None:
        self.options = options
        self.needs = needs
        self.dropped: Collection[str] = set()
        self.is_json = all(source.format == JSON_LINES for source in sources)
        self.has_json = any(source.format == JSON_LINES for source in sources)
        self.is_typed = all(file.is_typed for file in contents)
        spark_vectors.merge_fields(contents)
        partitions = [_add_partition_columns(*file) for file in zip(sources, contents, strict=True)]
        file_names = unification.stored_names(sources, [file.columns for file in contents], options)
        self._types = _stored_types(contents, file_names)
        self._kinds = {name: {stored.kind for stored in types} for name, types in self._types.items()}
        if needs.trained is None:
            self._selected = self._select_for_training(sources[0].name)
        else:
            self._selected = self._select_for_prediction(sources[0].name)
        self.options = unification.with_table_names(options, self._kinds, self.needs)
        self.stored: _StoredTypes = {name: self._types.get(column, {}) for name, column in self._selected.items()}
        self._files_lacking: dict[str, list[str]] = defaultdict(list)
        self.files = list(map(self._align_file, sources, contents, file_names, partitions))

    @property
    def quotes_numbers(self) -> bool:
        """Whether the writer seems to have made strings of all values, or in JSON of all numbers."""
        kinds = set[str]().union(*self._kinds.values())
        if self.is_json:
            return not kinds & NUMBERS
        return kinds <= {"string", "cells", "empty"}

    @property
    def has_integers(self) -> bool:
        """Whether any column is stored as nothing but integers."""
        return any(kinds - {"empty"} == {"integer"} for kinds in self._kinds.values())

    def _select_for_training(self, first_file: str) -> dict[str, str]:
        """Maps the name of each column that is not dropped to its name in the files."""
        objects = dict.fromkeys(parent for name in self._kinds for parent in parent_names(name))
        dropped = unification.dropped_columns({**self._kinds, **objects}, self.options, self.needs)
        kept = {}
        for name, kinds in self._kinds.items():
            is_null_object = name in objects and kinds == {"empty"}  # Its fields are the columns.
            if dropped.isdisjoint([*parent_names(name), name]) and not is_null_object:
                kept[name or "Unnamed: 0"] = name  # As pandas calls a row index.
        if len(kept) > MAX_COLUMNS:
            raise DataError(f"{first_file} has over {MAX_COLUMNS:,} columns, which is the limit. Set data.drop.")
        unification.require_kept_column(kept, dropped)
        if not kept:
            raise DataError(f"{first_file} has no columns. Check the export that wrote it.")
        self.dropped = dropped
        self.needs = replace(self.needs, unused=[names.find(name, kept) or name for name in self.needs.unused])
        return kept

    def _select_for_prediction(self, first_file: str) -> dict[str, str]:
        """Maps each name that the model asks for to its name in the files. One column may hold a whole vector."""
        for vector in self.needs.vectors:
            stored_name = names.find(vector.name, self._types)
            if not stored_name or names.find(vector.columns[0], self._types):
                continue
            column = ColumnFormat(vector.name, "text")
            if any(stored.is_list for stored in self._types[stored_name]):
                column = ColumnFormat(vector.name, "float", shape=vector.shape)
            self.needs = need_vector_as_column(self.needs, vector, column)
        return unification.match_trained(self._types, self.needs, first_file, partial(_is_in_null_object, self._types))

    def _align_file(
        self, source: SourceFile, contents: FileContents, file_names: Mapping[str, str], partition: Mapping[str, str]
    ) -> TypedFile:
        """Finds the table's columns in one file. In a prediction, every file with rows must have the model's inputs."""
        needs = self.needs
        is_json = source.format == JSON_LINES
        renamed = {}
        for name, table_name in self._selected.items():
            stored_name = file_names.get(table_name, _ABSENT)
            if stored_name != name:
                renamed[name] = stored_name
            self._refuse_unusable(source, contents, stored_name)
            # In JSON a key that a file never uses is a missing value, and no sign of another schema.
            if table_name in file_names or (is_json and table_name in self._types):
                continue
            self._files_lacking[name].append(source.name)
            is_input = needs.trained is not None and name not in needs.labels and name not in needs.aliases
            if (
                is_input
                and contents.parts
                and not _is_in_null_object(_stored_types([contents], [file_names]), table_name)
            ):
                unification.refuse_absent([name], contents.columns, needs, source.name)
        return TypedFile(source.name, source.unit, partition, renamed, contents.decoders, contents.vectors)

    def _refuse_unusable(self, source: SourceFile, contents: FileContents, name: str) -> None:
        """Raises `DataError` if the file has the column twice, or with a type that Rowmill cannot read."""
        or_drop = ""
        if self.needs.trained is None:
            or_drop = ", or add it to data.drop"
            if self.needs.shares_options:
                or_drop += " and do not name it in data.query"
        if name in contents.duplicates:
            raise DataError(f"{source.name} has two columns {name!r}. Rename one{or_drop}.")
        for stored in contents.columns.get(name, ()):
            if stored.kind == "unusable":
                raise DataError(
                    f"{source.name}: column {name!r} holds {stored.description}, which Rowmill cannot use. "
                    f"Turn it into columns or a flat list{or_drop}."
                )

    def warnings(self) -> list[Note]:
        """About columns that some files lack, and columns that were dropped only for the dot in their names."""
        texts = []
        lacked = list(self._files_lacking)
        for name in lacked[:_MAX_ABSENCE_NOTES]:
            files = format_list(self._files_lacking[name], 2)
            texts.append(f"There is no column {name!r} in {files}, so it is missing in those rows.")
        if len(lacked) > _MAX_ABSENCE_NOTES:
            texts.append(f"Some files also lack {format_list(map(repr, lacked[_MAX_ABSENCE_NOTES:]))}.")
        for name in sorted(self.dropped):
            has_values = self._kinds.get(name, set()) - {"empty"}
            others = [other for other in self._kinds if other.startswith(f"{name}.") and other not in self.dropped]
            if has_values and others:
                listed = format_list(map(repr, others), 3)
                texts.append(f"data.drop lists {name!r}, which also drops {listed}. Rename them to keep them.")
        return [Note(text, warning=True) for text in texts]


def _is_in_null_object(types: _StoredTypes, name: str) -> bool:
    """Whether `name` is a field of an object that is null in every row, and so lists no fields."""
    for parent in parent_names(name):
        is_null = {stored.kind for stored in types.get(parent, ())} == {"empty"}
        if is_null and not any(other.startswith(f"{parent}.") for other in types):
            return True
    return False


def _add_partition_columns(source: SourceFile, contents: FileContents) -> dict[str, str]:
    """Adds the keys of the file's Hive folders to its columns, unless it has them itself, and returns their values."""
    partition = partition_of(source.name)
    added = {key: value for key, value in partition.items() if not names.find(key, contents.columns)}
    contents.columns |= {key: {StoredType("cells"): 0} for key in added}
    return added


def _stored_types(files: Sequence[FileContents], file_names: Sequence[Mapping[str, str]]) -> _StoredTypes:
    """How the files store each column, under the table's names."""
    types: dict[str, dict[StoredType, tuple[int, int]]] = {}
    for file, (contents, stored_names) in enumerate(zip(files, file_names, strict=True)):
        for name, stored_name in stored_names.items():
            for stored, part in contents.columns[stored_name].items():
                types.setdefault(name, {}).setdefault(stored, (file, part))
    return types
