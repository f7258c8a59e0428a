"""Decides which columns a table of CSV files has, and finds them in each file."""

from collections.abc import Collection, Sequence

from ...system.errors import DataError
from ...system.wording import format_list
from .. import names, unification
from ..folders.partitions import partition_of
from ..options import ReadOptions
from ..renaming import new_names, pair_renamed, rename_advice
from ..table import TableNeeds
from .chunks import AlignedFile
from .layout import CsvLayout


class CsvAlignment:
    """The columns of the first file, or in a prediction the model's, and the keys of Hive folders."""

    dropped: Collection[str] = ()
    unnamed: Collection[str] = ()  # The columns whose names Rowmill made up.

    def __init__(self, layouts: Sequence[CsvLayout], options: ReadOptions, needs: TableNeeds) -> None:
        self._first = layouts[0]
        self._rename = options.rename
        self._needs = needs
        in_files = unification.all_names(map(self._names_in, layouts))
        keys = [key for key in unification.all_names(map(self._partition, layouts)) if not names.find(key, in_files)]
        available = dict.fromkeys([*in_files, *keys])
        if needs.trained is None:
            self.dropped = unification.dropped_columns(available, options, needs)
            self.unnamed = self._first.unnamed
            stored_names = {name: name for name in (*self._first.names, *keys) if name not in self.dropped}
            unification.require_kept_column(stored_names, self.dropped)
        else:
            stored_names = unification.match_trained(available, needs, self._first.source.name)
        self.names = [name for name, stored in stored_names.items() if stored not in keys]
        self.keys = {name: stored for name, stored in stored_names.items() if stored in keys}
        self.options = unification.with_table_names(options, available, needs)

    def align(self, layout: CsvLayout, has_invalid_utf8: bool) -> AlignedFile:
        """Raises `DataError` if the file has other columns. In training it may lack a Hive key."""
        is_prediction = self._needs.trained is not None
        partition = self._partition(layout)
        keys = {}
        for name, key in self.keys.items():
            match = names.find(key, partition)
            if is_prediction and not match:
                unification.refuse_absent([name], partition, self._needs, layout.source.name)
            keys[name] = partition.get(match or key, "")

        in_file = {name: position for position, name in enumerate(self._names_in(layout))}
        matches = unification.find_needed([*self.names, *self.dropped], in_file, self._needs)
        absent = [name for name in self.names if name not in matches]
        if is_prediction:
            unification.refuse_absent(absent, in_file, self._needs, layout.source.name)
        else:
            self._refuse_other_columns(layout, absent, set(matches.values()))
        positions = {name: in_file[matches[name]] for name in self.names if name in matches}
        return AlignedFile(layout, positions, keys, has_invalid_utf8, keeps_empty_rows=is_prediction)

    def _refuse_other_columns(self, layout: CsvLayout, absent: list[str], matched: Collection[str]) -> None:
        extra = [name for name in layout.names if name not in matched]
        if layout.header:  # Below a header, unnamed columns may come and go.
            absent = [name for name in absent if name not in self.unnamed]
            extra = [name for name in extra if name not in layout.unnamed]
        if absent:
            message = _lacks_columns(layout, absent, self._first)
            renamed = pair_renamed(absent, extra)
            if renamed:
                message += f" {rename_advice(renamed, self._rename)}"
            raise DataError(message)
        if extra:
            raise DataError(_lacks_columns(self._first, extra, layout))

    def _partition(self, layout: CsvLayout) -> dict[str, str]:
        """The values of the file's Hive keys, by their names after `data.rename`."""
        partition = partition_of(layout.source.name)
        return {name: partition[key] for key, name in new_names(partition, self._rename, layout.source.name).items()}

    def _names_in(self, layout: CsvLayout) -> Sequence[str]:
        """A file's column names.

        A file to predict for may lack the labels. If it has no header, its columns are then numbered as in training.
        """
        if layout.header:
            return layout.names
        numbered = [f"col{number}" for number in range(len(layout.names) + len(self._needs.labels))]
        numbered = [self._rename.get(name, name) for name in numbered]
        labels = [label for label in self._needs.labels if label in numbered]
        training_names = numbered[: len(layout.names) + len(labels)]
        beyond_width = training_names[len(layout.names) :]
        if any(name in (self._needs.trained or {}) for name in beyond_width):
            return [name for name in training_names if name not in labels]
        return layout.names


def _lacks_columns(lacking: CsvLayout, columns: Sequence[str], having: CsvLayout) -> str:
    return (
        f"{lacking.source.name} has no column {format_list(map(repr, columns))}, which {having.source.name} has. "
        "Add it to the file, or to data.drop."
    )
