"""Opens existing TFRecord files as one table, inferring their features."""

import difflib
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..records import decode
from ..records.features import ColumnFormat, Feature
from ..records.rows import Rows, Slots
from ..records.shards import Frames, read_frames
from ..records.survey import FeatureSurvey, parse_example
from ..system.errors import ConfigError, DataError
from ..system.events import Note
from ..system.wording import format_list
from ..workers.tasks import Workers
from . import names
from .options import ReadOptions
from .sources import SourceFile
from .table import FileRange, ReadFindings, TableNeeds, TableReader, split_evenly


def _label(source: SourceFile) -> str:
    return source.name if source.compression == "none" else f"{source.name} (uncompressed)"


def _parsed(source: SourceFile, frames: Frames, index: int) -> dict:
    if (example := parse_example(frames.record(index))) is None:
        raise _not_example(source, frames, index)
    return example


def _not_example(source: SourceFile, frames: Frames, index: int) -> DataError:
    where = f"{_label(source)}: the record at offset {frames.offset + frames.bounds[index]:,}"
    return DataError(f"{where} is no tf.train.Example. Rowmill reads TFRecords that hold one Example for each row.")


@dataclass(frozen=True)
class TFRecordReader:
    sources: list[SourceFile]
    slots: Slots
    dropped: Slots | None  # None: skip whatever `slots` does not list.

    def read(self, span: FileRange, findings: ReadFindings) -> Iterator[Rows]:
        source, number = self.sources[span.file], span.line
        decoder = decode.ExampleDecoder(self.slots, self.dropped)
        for frames in read_frames(source.path, span.start, span.end, _label(source)):
            try:
                rows = decoder.decode(frames.data, frames.bounds[:-1], frames.bounds[1:])
            except decode.RecordDecodeError as error:
                example = _parsed(source, frames, error.index)
                if error.problem == decode.MALFORMED:
                    raise _not_example(source, frames, error.index) from None
                feature = self.slots.features[error.feature]
                # A feature that the sample lacked, had no value for, or had one length of, is no fault of the record.
                is_list = error.problem == decode.OTHER_LENGTH and self.dropped is not None
                if error.problem == decode.UNLISTED or feature.unused or is_list:
                    findings.evidence.setdefault("", []).append(frames.record(error.index))
                    return
                kind, values = example[feature.name]
                raise DataError(
                    f"{_label(source)}: in the record at offset {frames.offset + frames.bounds[error.index]:,}, "
                    f"{feature.name!r} has {len(values)} of type {kind}, "
                    f"and in others {feature.size} of type {feature.type}. "
                    + ("Every feature needs one type: add this one to data.drop." if self.dropped else "Mend it.")
                ) from None
            rows.lines = np.arange(number, number + len(rows))
            number += len(rows)
            yield rows


def _find_records(task: tuple[SourceFile, list[int]]) -> list[tuple[int, int]]:
    """The offset and number of the first record at or after each of a file's sorted cuts."""
    source, cuts = task
    found, number = list[tuple[int, int]](), 1
    for frames in read_frames(source.path, name=_label(source), check_content=False):
        while cuts[len(found)] <= frames.offset + frames.bounds[-2]:
            index = int(np.searchsorted(frames.bounds, cuts[len(found)] - frames.offset))
            found.append((frames.offset + int(frames.bounds[index]), number + index))
        number += len(frames)
    return found + [(source.size, number)] * (len(cuts) - len(found))


def _as_list(feature: Feature, trained: ColumnFormat, has_values: bool) -> Feature:
    """What was a list in training is one here, though it may happen to have one length."""
    if not trained.is_list or trained.type == "empty":
        return feature
    return Feature(feature.name, feature.type if has_values else trained.type, is_list=True)


class TFRecordTable:
    reader: TableReader

    def __init__(
        self, groups: Sequence[Sequence[SourceFile]], options: ReadOptions, needs: TableNeeds, workers: Workers
    ) -> None:
        self.sources = list(itertools.chain(*groups))
        self.columns: list[ColumnFormat] = []
        self.dropped: Collection[str] = ()
        self._options, self._needs = options, needs
        numbers = itertools.count()
        bodies = [[(next(numbers), 0, source.size) for source in group] for group in groups]
        shard_cuts = [split_evenly(group, needs.shards) for group in bodies]
        samples = [part[0] for part in split_evenly(list(itertools.chain(*bodies)), 16) if part]
        cuts = [{0, source.size} for source in self.sources]
        for at, start, end in itertools.chain(samples, *itertools.chain(*shard_cuts)):
            cuts[at] |= {start, end}
        tasks = [(source, sorted(offsets)) for source, offsets in zip(self.sources, cuts, strict=True)]
        found = workers.survey("Scanning", _find_records, tasks, [source.size for source in self.sources])
        places = [dict(zip(offsets, records, strict=True)) for (_, offsets), records in zip(tasks, found, strict=True)]
        self.row_count = sum(records[-1][1] - 1 for records in found)

        def span(at: int, start: int, end: int) -> FileRange:
            return FileRange(at, places[at][start][0], places[at][end][0], places[at][start][1])

        self.shards = [[[span(*cut) for cut in shard] for shard in group] for group in shard_cuts]
        self._samples = [span(*cut) for cut in samples]
        self._survey = FeatureSurvey()
        for sample in self._samples:
            source = self.sources[sample.file]
            for frames in itertools.islice(read_frames(source.path, sample.start, sample.end, _label(source)), 1):
                self._survey.add([_parsed(source, frames, index) for index in range(min(len(frames), 100))])
        self._infer()

    def _infer(self) -> None:
        seen, trained, file = self._survey.seen, self._needs.trained, self.sources[0].name
        if trained is not None:
            if absent := [name for name in trained if name not in seen and name not in self._needs.optional]:
                raise DataError(
                    f"{file} has no feature {format_list(map(repr, absent))}, which the model needs. Add it."
                )
            needed = [
                _as_list(feature, trained[feature.name], bool(seen[feature.name]))
                for feature in self._survey.features()
                if feature.name in trained
            ]
            self.reader = TFRecordReader(self.sources, Slots(needed), None)
            return
        if not seen:
            raise DataError(f"{file}: its records have no features. Check the program that wrote them.")
        dropped = {names.find(name, seen) or name for name in self._options.drop}
        for name in sorted(dropped - seen.keys()) if not self._needs.shares_options else ():
            # A rare feature may be outside the sample. A misspelled name would keep what was meant to go.
            if self.row_count <= 100 or difflib.get_close_matches(name, seen.keys() - dropped):
                names.require(name, seen, "data.drop")
        if self._options.columns and not self._needs.shares_options:
            raise ConfigError("data.columns does not apply to TFRecords, which carry their own types. Remove it.")
        self.dropped = dropped & seen.keys()
        kept = [
            feature if seen[feature.name] else Feature(feature.name, "float", unused="empty")
            for feature in self._survey.features()
            if feature.name not in dropped
        ]
        if not kept:
            raise ConfigError("data.drop lists every feature. Keep at least one.")
        skipped = [Feature(name, "float") for name in sorted(dropped)]
        self.reader = TFRecordReader(self.sources, Slots(kept), Slots(skipped))

    def reconsider(self, evidence: dict[str, list[bytes]]) -> bool:
        self._survey.add(filter(None, map(parse_example, itertools.chain(*evidence.values()))))
        self._infer()
        return bool(evidence)

    def sample(self) -> list[tuple[Rows, int]]:
        source, span = self.sources[self._samples[0].file], self._samples[0]
        frames = next(read_frames(source.path, span.start, span.end, _label(source)))
        rows = next(self.reader.read(span, ReadFindings(reject=lambda bad: None)), None)
        return [(rows, int(frames.bounds[-1]))] if rows else []

    def notes(self) -> list[Note]:
        packing = (
            format_list(sorted({source.compression for source in self.sources} - {"none"})).upper() or "uncompressed"
        )
        features = (
            f"{one.name} ({one.kind}{'[]' if one.is_list else list(one.shape) or ''})"
            for one in self.reader.slots.features
        )
        files = format_list((source.name for source in self.sources), 3)
        notes = [
            Note(f"{files}: TFRecords, {packing}, {self.row_count:,} records."),
            Note(f"features: {format_list(features)}"),
        ]
        for name in self._options.drop if self._needs.trained is None and not self._needs.shares_options else ():
            if not names.find(name, self._survey.seen):
                text = f"data.drop: no sampled record has a feature {name!r}. It is dropped wherever it comes."
                notes.append(Note(text, warning=True))
        return notes
