"""Transformed rows stored in blocks, because a record for each row cannot be read fast enough to feed a GPU.

A file is a TFRecord file. Each record is a block: rows of little-endian float32 that hold the numbers, then the
categories, the labels and any sample weight. Rows are shuffled within a file, and every file of a split has the same
number of blocks, so that reading one block from each file gives a fair sample of the whole split.
"""

import dataclasses
import os
from dataclasses import dataclass

from . import files
from .records.examples import Shard

VERSION = 1
FILE = "blocks.json"


@dataclass(frozen=True)
class BlockSplit:
    shards: list[Shard]
    blocks_per_file: int
    unlabelled_rows: int = 0
    unknown_label_rows: int = 0

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)


@dataclass(frozen=True)
class Blocks:
    folder: str
    widths: tuple[int, ...]
    splits: dict[str, BlockSplit]

    def paths(self, split: str) -> list[str]:
        return [os.path.join(self.folder, shard.path) for shard in self.splits[split].shards]

    def save(self) -> None:
        splits = {name: dataclasses.asdict(split) for name, split in self.splits.items()}
        files.write_json(os.path.join(self.folder, FILE), VERSION, {"widths": self.widths, "splits": splits})

    @classmethod
    def load(cls, folder: str) -> "Blocks":
        stored = files.read_json(os.path.join(folder, FILE), VERSION)
        splits = {
            name: BlockSplit(**{**split, "shards": [Shard(**shard) for shard in split["shards"]]})
            for name, split in stored["splits"].items()
        }
        return cls(folder, tuple(stored["widths"]), splits)
