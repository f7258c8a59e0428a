"""Opens existing TFRecord files as one table, inferring their features."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..records import decode
from ..records.features import ColumnFormat, Feature
from ..records.rows import Rows, Slots
from ..records.shards import Frames, read_frames
from ..records.survey import FeatureSurvey, ParsedExample, parse_example
from ..system.errors import ConfigError, DataError
from ..system.events import Note
from ..system.wording import format_list
from ..workers.tasks import Workers
from . import names, unification
from .options import ReadOptions
from .sources import SourceFile
from .table import FileRange, ReadFindings, TableNeeds, TableReader, split_evenly

_SAMPLE_PLACES = 16  # Spread evenly over the files.
_SAMPLE_RECORDS = 100  # Read at each place.


def _display_name(source: SourceFile) -> str:
    """The file's name in a message. The offsets that follow it are those of the uncompressed content."""
    if source.compression == "none":
        return source.name
    return f"{source.name} (uncompressed)"


def _read_range(source: SourceFile, file_range: FileRange) -> Iterator[Frames]:
    return read_frames(source.path, file_range.start, file_range.end, _display_name(source))


def _require_example(source: SourceFile, frames: Frames, index: int, is_malformed: bool = False) -> dict:
    """The type and values of each feature in one record. Raises `DataError` if the record is no Example."""
    example = parse_example(frames.record(index))
    if example is None or is_malformed:
        raise DataError(
            f"{_display_name(source)}: the record at offset {frames.offset + frames.bounds[index]:,} is no "
            "tf.train.Example. Rowmill reads TFRecords that hold one Example for each row."
        ) from None
    return example


@dataclass(frozen=True)
class TFRecordReader:
    """The `TableReader` of a `TFRecordTable`."""

    sources: list[SourceFile]
    slots: Slots
    dropped: Slots | None  # None, for prediction: skip whatever `slots` does not list.
    stored_names: Sequence[Mapping[str, str]]  # For each file, its own names by the table's, where they differ.

    def read(self, file_range: FileRange, findings: ReadFindings) -> Iterator[Rows]:
        """The range's rows. It stops at a record that the inferred features do not fit, which becomes evidence."""
        source = self.sources[file_range.file]
        number = file_range.line
        stored_names = self.stored_names[file_range.file]
        slots = self.slots.renamed(stored_names)
        decoder = decode.ExampleDecoder(slots, self.dropped and self.dropped.renamed(stored_names))
        for frames in _read_range(source, file_range):
            try:
                rows = decoder.decode(frames.data, frames.bounds[:-1], frames.bounds[1:])
            except decode.RecordDecodeError as error:
                self._refuse_invalid_record(source, slots, frames, error)
                findings.evidence.setdefault(str(file_range.file), []).append(frames.record(error.index))
                return
            rows.lines = np.arange(number, number + len(rows))
            number += len(rows)
            yield rows

    def _refuse_invalid_record(
        self, source: SourceFile, slots: Slots, frames: Frames, error: decode.RecordDecodeError
    ) -> None:
        """Raises `DataError`, unless the record only shows something that the sample did not."""
        example = _require_example(source, frames, error.index, is_malformed=error.problem == decode.MALFORMED)
        feature = slots.features[error.feature]
        # The sample may have lacked the feature, had no value for it, or had only one length of it.
        may_be_list = error.problem == decode.OTHER_LENGTH and self.dropped is not None
        if error.problem == decode.UNLISTED or feature.unused or may_be_list:
            return
        remedy = "Fix the program that wrote it."
        if self.dropped is not None:
            remedy = "Every feature needs one type: add this one to data.drop."
        kind, values = example[feature.name]
        raise DataError(
            f"{_display_name(source)}: in the record at offset {frames.offset + frames.bounds[error.index]:,}, "
            f"{feature.name!r} has {len(values)} of type {kind}, "
            f"and in others {feature.size} of type {feature.type}. {remedy}"
        ) from None


def _find_record_starts(task: tuple[SourceFile, list[int]]) -> dict[int, tuple[int, int]]:
    """The offset and number of the first record at or after each of a file's sorted offsets, which end at its size."""
    source, cuts = task
    starts: list[tuple[int, int]] = []
    number = 1
    for frames in read_frames(source.path, name=_display_name(source), check_content=False):
        last_start = frames.offset + frames.bounds[-2]
        while cuts[len(starts)] <= last_start:
            index = int(np.searchsorted(frames.bounds, cuts[len(starts)] - frames.offset))
            starts.append((frames.offset + int(frames.bounds[index]), number + index))
        number += len(frames)
    starts += [(source.size, number)] * (len(cuts) - len(starts))
    return dict(zip(cuts, starts, strict=True))


def _keep_as_list(feature: Feature, trained: ColumnFormat, has_values: bool) -> Feature:
    """What was a list in training is one here, though it may happen to have one length."""
    if not trained.is_list or trained.type == "empty":
        return feature
    if has_values:
        return Feature(feature.name, feature.type, is_list=True)
    return Feature(feature.name, trained.type, is_list=True)


def _describe_feature(feature: Feature) -> str:
    """`age (int64)`, `tags (bytes[])` or `image (float[28, 28])`."""
    if feature.is_list:
        return f"{feature.name} ({feature.kind}[])"
    if feature.shape:
        return f"{feature.name} ({feature.kind}{list(feature.shape)})"
    return f"{feature.name} ({feature.kind})"


class TFRecordTable:
    """The `Table` of TFRecord files that hold one `tf.train.Example` for each row."""

    reader: TableReader

    def __init__(
        self, groups: Sequence[Sequence[SourceFile]], options: ReadOptions, needs: TableNeeds, workers: Workers
    ) -> None:
        self.sources = list(itertools.chain(*groups))
        self.columns: list[ColumnFormat] = []
        self.dropped: Collection[str] = ()
        self._options = options
        self._needs = needs
        self._cut_into_ranges(groups, workers)
        self._examples: list[list[ParsedExample]] = [[] for _ in self.sources]  # The sampled ones, by file.
        for file_range in self._sample_ranges:
            self._add_examples(file_range, _SAMPLE_RECORDS)
        for file, source in enumerate(self.sources):
            if not self._examples[file]:  # Each file may have its own names.
                self._add_examples(FileRange(file, 0, source.size, 1), 1)
        self._make_reader()

    def _add_examples(self, file_range: FileRange, most: int) -> None:
        source = self.sources[file_range.file]
        for frames in itertools.islice(_read_range(source, file_range), 1):
            count = min(len(frames), most)
            self._examples[file_range.file] += [_require_example(source, frames, index) for index in range(count)]

    def _cut_into_ranges(self, groups: Sequence[Sequence[SourceFile]], workers: Workers) -> None:
        """Sets the shards, the ranges to sample and the number of rows, from one pass over the records' lengths."""
        file_numbers = itertools.count()
        whole_files = [[(next(file_numbers), 0, source.size) for source in group] for group in groups]
        shard_cuts = [split_evenly(group, self._needs.shards) for group in whole_files]
        sample_parts = split_evenly(list(itertools.chain(*whole_files)), _SAMPLE_PLACES)
        sample_cuts = [part[0] for part in sample_parts if part]

        offsets = [{0, source.size} for source in self.sources]
        for file, start, end in itertools.chain(sample_cuts, *itertools.chain(*shard_cuts)):
            offsets[file] |= {start, end}
        tasks = list(zip(self.sources, map(sorted, offsets), strict=True))
        starts = workers.collect("Scanning", _find_record_starts, tasks, [source.size for source in self.sources])

        def whole_records(file: int, start: int, end: int) -> FileRange:
            offset, number = starts[file][start]
            return FileRange(file, offset, starts[file][end][0], number)

        self.row_count = sum(starts[file][source.size][1] - 1 for file, source in enumerate(self.sources))
        self._sample_ranges = [whole_records(*cut) for cut in sample_cuts]
        self.shards = [[[whole_records(*cut) for cut in shard] for shard in group] for group in shard_cuts]

    def _make_reader(self) -> None:
        """Surveys the sampled records under the table's names, which in a prediction are the model's."""
        features = [dict.fromkeys(itertools.chain(*examples)) for examples in self._examples]
        files = unification.stored_names(self.sources, features, self._options)
        trained_names = names.match(dict.fromkeys(itertools.chain(*files)), self._needs.trained or ())
        self._survey = FeatureSurvey()
        self._stored_names = []
        for file, examples in zip(files, self._examples, strict=True):
            table_names = {stored: trained_names.get(name, name) for name, stored in file.items()}
            self._survey.add({table_names[stored]: example[stored] for stored in example} for example in examples)
            changed = {name: stored for stored, name in table_names.items() if name != stored}
            # A name that this file has for another column is not to be read as that of the table.
            self._stored_names.append({stored: f"\0{stored}" for stored in changed.values()} | changed)
        if self._needs.trained is None:
            self.reader = self._reader_for_training()
        else:
            self.reader = self._reader_for_prediction(self._needs.trained)

    def _reader_for_prediction(self, trained: Mapping[str, ColumnFormat]) -> TFRecordReader:
        seen = self._survey.seen
        absent = [name for name in trained if name not in seen and name not in self._needs.optional]
        if absent:
            listed = format_list(map(repr, absent))
            raise DataError(f"{self.sources[0].name} has no feature {listed}, which the model needs. Add it.")
        features = [
            _keep_as_list(feature, trained[feature.name], bool(seen[feature.name]))
            for feature in self._survey.features()
            if feature.name in trained
        ]
        return TFRecordReader(self.sources, Slots(features), None, self._stored_names)

    def _reader_for_training(self) -> TFRecordReader:
        seen = self._survey.seen
        if not seen:
            raise DataError(f"{self.sources[0].name}: its records have no features. Check the program that wrote them.")
        dropped = {names.find(name, seen) or name for name in self._options.drop}
        if not self._needs.shares_options:
            names.check_absent(self._options.drop, seen, self._needs.labels, "data.drop")
            if self._options.columns:
                raise ConfigError("data.columns does not apply to TFRecords, which carry their own types. Remove it.")
        self.dropped = dropped & seen.keys()
        features = []
        for feature in self._survey.features():
            if feature.name in dropped:
                continue
            if seen[feature.name]:
                features.append(feature)
            else:
                features.append(Feature(feature.name, "float", unused="empty"))
        if not features:
            raise ConfigError("data.drop lists every feature. Keep at least one.")
        skipped = [Feature(name, "float") for name in sorted(dropped)]
        return TFRecordReader(self.sources, Slots(features), Slots(skipped), self._stored_names)

    def reconsider(self, evidence: dict[str, list[bytes]]) -> bool:
        """Infers the features again with the records in `evidence`. Returns whether the rows must be read again."""
        for file, records in evidence.items():
            self._examples[int(file)] += filter(None, map(parse_example, records))
        self._make_reader()
        return bool(evidence)

    def sample(self) -> list[tuple[Rows, int]]:
        """The first batch of rows, and the bytes that it came from."""
        file_range = self._sample_ranges[0]
        frames = next(_read_range(self.sources[file_range.file], file_range))
        rows = next(self.reader.read(file_range, ReadFindings(reject=lambda bad: None)), None)
        if not rows:
            return []
        return [(rows, int(frames.bounds[-1]))]

    def notes(self) -> list[Note]:
        """The files, their features, and any name in `data.drop` that the sample lacks."""
        compressions = sorted({source.compression for source in self.sources} - {"none"})
        compression = format_list(compressions).upper() or "uncompressed"
        files = format_list((source.name for source in self.sources), 3)
        notes = [
            Note(f"{files}: TFRecords, {compression}, {self.row_count:,} records."),
            Note(f"features: {format_list(map(_describe_feature, self.reader.slots.features))}"),
        ]
        if self._needs.trained is not None or self._needs.shares_options:
            return notes
        for name in self._options.drop:
            if not names.find(name, self._survey.seen):
                text = f"data.drop: no sampled record has a feature {name!r}. It is dropped wherever it comes."
                notes.append(Note(text, warning=True))
        return notes
