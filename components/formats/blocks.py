"""Transformed rows stored in blocks, because a record for each row cannot be read fast enough to feed a GPU.

A file is a TFRecord file. Each record is a block: rows of little-endian float32 that hold the numbers, then the
categories, each bag's tokens, the labels and any sample weight. Rows are shuffled within a file, and every file of a
split has the same number of blocks, so that reading one block from each file gives a fair sample of the whole split.
"""

import os
from dataclasses import dataclass

from pydantic import Field

from .document import Document
from .examples import ShardFile


@dataclass(frozen=True)
class BlockSplit:
    """The block files of one split."""

    shards: list[ShardFile]
    blocks_per_file: int
    unlabelled_rows: int = 0  # How many rows were left out because they have no label.
    unknown_label_rows: int = 0  # How many were left out because training has no such class.

    @property
    def rows(self) -> int:
        """How many rows the files hold."""
        return sum(shard.rows for shard in self.shards)


class BlocksMetadata(Document):
    """The description of a folder of blocks."""

    FILE = "blocks.json"
    VERSION = 2

    folder: str = Field("", exclude=True)  # Where the files are. It is set on loading, and not stored.
    widths: tuple[int, ...]  # The number of columns in each part of a row, as `Preprocessing.widths` gives them.
    splits: dict[str, BlockSplit]  # By the split's name.
    bags: dict[str, int] | None = None  # By the model's input, the widths that make up the end of `widths[1]`.
    random_splits: list[str] = []  # As in `ExamplesMetadata`.

    @property
    def inputs(self) -> dict[str, int]:
        """The width of each of the model's inputs, in order."""
        bags = self.bags or {}
        return {"numbers": self.widths[0], "categories": self.widths[1] - sum(bags.values()), **bags}

    def rows_in(self, split: str) -> int:
        """How many rows a split has, which is 0 if it does not exist."""
        if split not in self.splits:
            return 0
        return self.splits[split].rows

    def paths(self, split: str) -> list[str]:
        """The full paths of a split's files."""
        return [os.path.join(self.folder, shard.path) for shard in self.splits[split].shards]

    @classmethod
    def load(cls, folder: str) -> "BlocksMetadata":
        """Reads the description in `folder`, and remembers that folder."""
        return super().load(folder).model_copy(update={"folder": folder})
