"""A folder of TFRecords with its description, `table.json`: the content of an `Examples` artifact."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from .. import files
from ..errors import DataError
from .decode import Decoder, UnfitRecordError
from .rows import Feature, Rows, Slots
from .shards import read_frames
from .survey import Survey, parse_example

VERSION = 1
DESCRIPTION = "table.json"


@dataclass(frozen=True)
class Shard:
    path: str  # Relative to the folder.
    rows: int
    sha256: str = ""


@dataclass(frozen=True)
class Split:
    shards: list[Shard]
    missing: dict[str, int] | None = None  # For each feature, the rows that have no value.

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)


@dataclass(frozen=True)
class Table:
    features: list[Feature]
    splits: dict[str, Split]
    compression: str = "none"
    rejected_rows: int = 0
    # How the source spelled its columns, so that new data is read the same way.
    spellings: list[dict[str, object]] = field(default_factory=list)

    def save(self, folder: str) -> None:
        files.write_json(os.path.join(folder, DESCRIPTION), VERSION, dataclasses.asdict(self))

    @classmethod
    def load(cls, folder: str) -> "Table":
        """Reads the description, or works it out for the output of a stock ExampleGen."""
        if not files.exists(path := os.path.join(folder, DESCRIPTION)):
            return _describe(folder)
        stored = files.read_json(path, VERSION)
        splits = {
            name: Split([Shard(**shard) for shard in split["shards"]], split["missing"])
            for name, split in stored["splits"].items()
        }
        return cls(**{**stored, "features": [load_feature(entry) for entry in stored["features"]], "splits": splits})


def load_feature(stored: dict) -> Feature:
    return Feature(**{**stored, "shape": tuple(stored["shape"]), "columns": tuple(stored["columns"])})


def read_rows(path: str, slots: Slots, choose: Callable[[np.ndarray], np.ndarray] | None = None) -> Iterator[Rows]:
    """A shard's rows in batches. `choose` takes row numbers and returns a mask of those to decode."""
    decoder, first = Decoder(slots), 0
    for frames in read_frames(path):
        starts, ends = frames.bounds[:-1], frames.bounds[1:]
        if choose is not None:
            chosen = choose(np.arange(first, first + len(frames)))
            starts, ends, first = starts[chosen], ends[chosen], first + len(frames)
        try:
            yield decoder.decode(frames.data, starts, ends)
        except UnfitRecordError as error:
            feature = f" in {slots.features[error.feature].name!r}" if error.feature >= 0 else ""
            raise DataError(
                f"{path}: the record at offset {frames.offset + starts[error.index]:,} differs from the "
                f"others{feature}. "
                "Every feature needs one type and one length."
            ) from None


def sampled(shard: int, share: float) -> Callable[[np.ndarray], np.ndarray]:
    """Chooses about `share` of a shard's rows by a hash of their places, for `read_rows`."""

    def choose(numbers: np.ndarray) -> np.ndarray:
        mixed = numbers.astype(np.uint64) + np.uint64((shard + 1 << 40) % 2**64)
        for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0xD6E8FEB86659FD93):
            mixed *= np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(32)
        return (mixed >> np.uint64(11)) < share * 2.0**53

    return choose


def _describe(folder: str) -> Table:
    survey, shards = Survey(), dict[str, list[Shard]]()
    for path in files.walk(folder):
        relative = path[len(folder) :].lstrip("/")
        if not relative.startswith("Split-"):
            continue
        rows = 0
        for frames in read_frames(path):
            records = (frames.record(index) for index in range(len(frames)))
            survey.add(filter(None, map(parse_example, itertools.islice(records, 20 if rows else 1000))))
            rows += len(frames)
        shards.setdefault(relative.split("/")[0].removeprefix("Split-"), []).append(Shard(relative, rows))
    return Table(survey.features(), {name: Split(found) for name, found in shards.items()})
