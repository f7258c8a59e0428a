"""A folder of TFRecords with its description, `table.json`: the content of an `ExamplesMetadata` artifact."""

import itertools
import os
from dataclasses import dataclass
from typing import Any

from typing_extensions import NotRequired, TypedDict

from ..records.features import ColumnFormat, Feature
from ..storage import files
from .document import Document

REJECTS_FILE = (
    "rejects.csv"  # Beside the shards: `file`, `line`, `reason` and `text` of each row that could not be read.
)
# In an artifact, a large shard's path below this folder holds a uniform sample of its records.
SAMPLES_FOLDER, SAMPLED_SHARE = "Samples/", 1 / 32


class InputFile(TypedDict):
    path: str
    split: str
    bytes: int
    sha256: str
    table: NotRequired[str]  # Its name in `data.tables`.


@dataclass(frozen=True)
class ShardFile:
    path: str  # Relative to the folder.
    rows: int
    sha256: str = ""


@dataclass(frozen=True)
class SplitShards:
    shards: list[ShardFile]
    missing: dict[str, int] | None = None  # For each feature, the rows that have no value.

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def paths(self, folder: str) -> list[str]:
        return [os.path.join(folder, shard.path) for shard in self.shards]


class ExamplesMetadata(Document):
    FILE = "table.json"

    features: list[Feature]
    splits: dict[str, SplitShards]
    compression: str = "none"
    rejected_rows: int = 0
    spellings: list[ColumnFormat] = []  # So that new data is read the same way.
    split_rule: dict[str, Any] | None = None  # The keys of `split` that were used, stated or chosen, if known.
    random_splits: list[str] = []  # Those that were drawn from the same rows by a hash of each row.
    unhashed: list[str] = []  # The ids that had no part in a row's hash.
    ids: list[str] = []  # The columns of ids and names, whose cells no statistic or report may show.
    group_id: str = ""  # The column that names the groups that were held out whole.

    @property
    def whole(self) -> SplitShards:
        """All the splits' shards together."""
        return SplitShards([shard for split in self.splits.values() for shard in split.shards])

    @property
    def time(self) -> str | None:
        """The column of a split by time, as the split names it."""
        return (self.split_rule or {}).get("time")

    @classmethod
    def load_or_infer(cls, folder: str) -> "ExamplesMetadata":
        """The description in `folder`, or one worked out for the output of a stock ExampleGen."""
        return cls.load(folder) if cls.is_in(folder) else _survey(folder)


def _survey(folder: str) -> ExamplesMetadata:
    from ..records.shards import read_frames
    from ..records.survey import FeatureSurvey, parse_example

    survey, shards = FeatureSurvey(), dict[str, list[ShardFile]]()
    for name, path in files.by_name(folder).items():
        if not name.startswith("Split-"):
            continue
        rows = 0
        for frames in read_frames(path):
            records = (frames.record(index) for index in range(len(frames)))
            survey.add(filter(None, map(parse_example, itertools.islice(records, 20 if rows else 1000))))
            rows += len(frames)
        shards.setdefault(name.split("/")[0].removeprefix("Split-"), []).append(ShardFile(name, rows))
    return ExamplesMetadata(
        features=survey.features(), splits={name: SplitShards(found) for name, found in shards.items()}
    )
