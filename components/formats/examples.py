"""A folder of TFRecords with its description, `table.json`: the content of an `Examples` artifact."""

import os
from dataclasses import dataclass
from typing import Any

from typing_extensions import NotRequired, TypedDict

from ..records.features import ColumnFormat, Feature
from ..storage import files
from .document import Document

# Beside the shards: the `file`, `line`, `reason` and `text` of each row that could not be read.
REJECTS_FILE = "rejects.csv"
# In an artifact, a large shard's path below this folder holds a uniform sample of its records.
SAMPLES_FOLDER = "Samples/"
# The share of the records in such a sample. It spares StatisticsGen the reading of whole shards.
SAMPLED_SHARE = 1 / 32
# For a stock ExampleGen's output, how many records show the features: of a file's first batch, and of each later one.
_FIRST_SURVEYED = 1000
_LATER_SURVEYED = 20


class InputFile(TypedDict):
    """A data file that a run read."""

    path: str
    split: str  # The split that its rows were meant for.
    bytes: int  # Its size.
    sha256: str
    table: NotRequired[str]  # With a query, its table's name in `data.tables`.


@dataclass(frozen=True)
class ShardFile:
    """One file of records."""

    path: str  # Relative to the artifact's folder.
    rows: int
    sha256: str = ""  # Empty if it is not known.


@dataclass(frozen=True)
class SplitShards:
    """The files of one split, in order."""

    shards: list[ShardFile]
    missing: dict[str, int] | None = None  # By feature, how many rows have no value. None if that is not known.

    @property
    def rows(self) -> int:
        """How many rows the split has."""
        return sum(shard.rows for shard in self.shards)

    def paths(self, folder: str) -> list[str]:
        """The shards' full paths, given the artifact's folder."""
        return [os.path.join(folder, shard.path) for shard in self.shards]


class ExamplesMetadata(Document):
    """The description of a folder of TFRecords."""

    FILE = "table.json"

    features: list[Feature]  # What each record can hold.
    splits: dict[str, SplitShards]  # By the split's name.
    compression: str = "none"  # Of the shards.
    rejected_rows: int = 0  # How many rows went to `REJECTS_FILE`.
    spellings: list[ColumnFormat] = []  # The input's column formats, so that new data is read the same way.
    # The keys of `split` that were used, whether stated or chosen. None if not known.
    split_rule: dict[str, Any] | None = None
    random_splits: list[str] = []  # The splits that were drawn from the same rows by a hash of each row.
    unhashed: list[str] = []  # The id columns that had no part in a row's hash.
    ids: list[str] = []  # The columns of ids and names, whose cells no statistic or report may show.
    group_id: str = ""  # The column that names the groups that were held out whole.
    rename: dict[str, str] = {}  # `data.rename`, by which later steps know the columns of earlier runs.

    @property
    def whole(self) -> SplitShards:
        """The shards of all splits, as one split."""
        return SplitShards([shard for split in self.splits.values() for shard in split.shards])

    @property
    def column_names(self) -> list[str]:
        """The features' names, and then those of the input's columns, which include any that were packed."""
        return [feature.name for feature in self.features] + [column.name for column in self.spellings]

    @property
    def time(self) -> str | None:
        """The name of the time column of a split by time, as `split.time` gives it, or None."""
        return (self.split_rule or {}).get("time")

    @classmethod
    def load_or_infer(cls, folder: str) -> "ExamplesMetadata":
        """Reads `table.json`, or works out a description if `folder` is the output of a stock ExampleGen."""
        if cls.is_in(folder):
            return cls.load(folder)
        return _infer(folder)


def _infer(folder: str) -> ExamplesMetadata:
    """Counts the records of every split, and takes the features from some of them."""
    from ..records.shards import read_frames
    from ..records.survey import FeatureSurvey, parse_example

    survey = FeatureSurvey()
    shards: dict[str, list[ShardFile]] = {}
    for name, path in files.by_name(folder).items():
        if not name.startswith("Split-"):
            continue
        rows = 0
        for frames in read_frames(path):
            wanted = _LATER_SURVEYED if rows else _FIRST_SURVEYED
            examples = (parse_example(frames.record(index)) for index in range(min(len(frames), wanted)))
            survey.add(example for example in examples if example)
            rows += len(frames)
        split = name.split("/")[0].removeprefix("Split-")
        shards.setdefault(split, []).append(ShardFile(name, rows))
    splits = {split: SplitShards(split_shards) for split, split_shards in shards.items()}
    return ExamplesMetadata(features=survey.features(), splits=splits)
