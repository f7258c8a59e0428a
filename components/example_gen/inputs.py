"""Which files ExampleGen reads, and which split each belongs to."""

import os
from collections import Counter
from collections.abc import Sequence

from ..executors.span_cache import SpanCache
from ..formats.examples import InputFile
from ..storage import files
from ..system.errors import ConfigError, DataError
from ..tables.identifiers import split_words
from ..tables.sources import find_files
from .options import SPLITS, DataOptions, SplitOptions

# What each split may be called in a file's name, or in `split.column`.
SPLIT_WORDS = {
    "train": ("train", "training"),
    "eval": ("eval", "evaluation", "valid", "validation", "validate", "val", "dev"),
    "test": ("test", "testing", "holdout"),
}
POOLED = ""  # In place of a split's name, for files whose rows are still to be split.


def input_files(data: DataOptions, split: SplitOptions | None) -> dict[str, list[str]]:
    """The files of each split, or all of them under `POOLED` if their rows are to be split."""
    if data.query:
        if split and split.files:
            raise ConfigError("split.files cannot go with data.query. Give the result a column for split.column.")
        if data.sqlite_file and not os.path.isfile(data.sqlite_file):
            raise ConfigError(f"data.database: there is no file {data.sqlite_file}. Check the path.")
        return {POOLED: [path for table in data.tables.values() for path in find_files(table)]}
    if split and split.files:
        return _stated_files(data.path or "", dict[str, str](split.files.items()))
    if not data.path:
        raise ConfigError("data.path is not set. Give a file, a folder or a glob.")
    return group_files(find_files(data.path), split)


def group_files(paths: Sequence[str], split: SplitOptions | None) -> dict[str, list[str]]:
    """The files by the split that their names give them, unless the config splits otherwise."""
    if split and not (split.time or split.column):
        return split_by_name(paths, may_pool=split.has_shares) or {POOLED: list(paths)}
    return {POOLED: list(paths)}


def _stated_files(folder: str, patterns: dict[str, str]) -> dict[str, list[str]]:
    """The files that `split.files` gives each split. A file that it gives to two is refused."""
    groups = {name: find_files(os.path.join(folder, patterns[name])) for name in SPLITS if name in patterns}
    for path, count in Counter(path for group in groups.values() for path in group).items():
        if count > 1:
            raise DataError(f"split.files puts {path} in two splits. Narrow the patterns.")
    return groups


def split_by_name(paths: Sequence[str], may_pool: bool = True) -> dict[str, list[str]]:
    """The files of each split, if each is named for one, and there are train and at least one other. Otherwise empty.

    If only some files are named so, that is refused unless they `may_pool`.
    """
    shared_folders = len(os.path.commonpath(paths).split("/"))
    split_of = {}
    for path in paths:
        # `commonpath` drops one slash of a URL's two.
        relative_path = path.replace("://", ":/").split("/", shared_folders)[-1]
        split_of[path] = _split_in_name(relative_path)
    splits = set(split_of.values()) - {None}
    if "train" not in splits or len(splits) == 1:
        return {}
    unnamed = [path for path in paths if not split_of[path]]
    if unnamed and may_pool:
        return {}
    if unnamed:
        raise DataError(
            f"{unnamed[0]} is named for no split, and files beside it are. "
            "Name each split's files in split.files, or set split.train to 0.8 to pool them all."
        )
    return {name: [path for path in paths if split_of[path] == name] for name in SPLITS if name in splits}


def _split_in_name(path: str) -> str | None:
    """The split that a word in the path names, as in train.csv or testset/a.csv. None unless there is exactly one."""
    words = {word.removesuffix("set").removesuffix("data") for word in split_words(path)}
    named = [name for name in SPLITS if words.intersection(SPLIT_WORDS[name])]
    if len(named) != 1:
        return None
    return named[0]


def hash_inputs(listed: Sequence[tuple[str, str]], cache: SpanCache) -> list[InputFile]:
    """The size and the hash of each file, in order. `listed` has each file's split and path."""
    digests = cache.digests([path for _, path in listed])
    pairs = zip(listed, digests, strict=True)
    return [InputFile(path=path, split=split, bytes=files.size(path), sha256=digest) for (split, path), digest in pairs]


def hashed_files(data: DataOptions, split: SplitOptions | None, cache: SpanCache) -> list[InputFile]:
    """The size and the hash of each of the `input_files`. A query's files also get the name of their table."""
    listed = [(name, path) for name, paths in input_files(data, split).items() for path in paths]
    hashed = hash_inputs(listed, cache)
    if not data.tables:
        return hashed
    table_names = [name for name, table in data.tables.items() for _ in find_files(table)]
    return [file | {"table": name} for file, name in zip(hashed, table_names, strict=True)]


def file_stamps(data: DataOptions, split: SplitOptions | None) -> dict[str, list[float]]:
    """The size and the time of the last change of each of the `input_files`, by path."""
    paths = (path for group in input_files(data, split).values() for path in group)
    return {path: [files.size(path), files.modified(path)] for path in paths}
