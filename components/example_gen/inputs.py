"""Which files ExampleGen reads, and which split each belongs to."""

import os
from collections.abc import Sequence

from ..executors.span_cache import SpanCache
from ..formats.examples import InputFile
from ..storage import files
from ..system.errors import ConfigError, DataError
from ..tables.identifiers import split_words
from ..tables.sources import find_files
from .options import SPLITS, DataOptions, SplitOptions

SPLIT_WORDS = {
    "train": ("train", "training"),
    "eval": ("eval", "evaluation", "valid", "validation", "validate", "val", "dev"),
    "test": ("test", "testing", "holdout"),
}
POOLED = ""


def input_files(data: DataOptions, split: SplitOptions | None) -> dict[str, list[str]]:
    """The files of each split, or all of them under `POOLED` if their rows are to be split."""
    if data.query:
        if split and split.files:
            raise ConfigError("split.files cannot go with data.query. Give the result a column for split.column.")
        if data.sqlite_file and not os.path.isfile(data.sqlite_file):
            raise ConfigError(f"data.database: there is no file {data.sqlite_file}. Check the path.")
        return {POOLED: [path for table in data.tables.values() for path in find_files(table)]}
    if split and split.files:
        folder, patterns = data.path or "", dict[str, str](split.files.items())
        groups = {name: find_files(os.path.join(folder, patterns[name])) for name in SPLITS if name in patterns}
        everything = [path for group in groups.values() for path in group]
        if len(set(everything)) < len(everything):
            twice = next(path for path in everything if everything.count(path) > 1)
            raise DataError(f"split.files puts {twice} in two splits. Narrow the patterns.")
        return groups
    if not data.path:
        raise ConfigError("data.path is not set. Give a file, a folder or a glob.")
    found = find_files(data.path)
    if split and not (split.time or split.column):
        return split_by_name(found, may_pool=split.has_shares) or {POOLED: found}
    return {POOLED: found}


def split_by_name(paths: Sequence[str], may_pool: bool = True) -> dict[str, list[str]]:
    """Empty unless each file is named for a split, and they are train and at least one other.

    If only some are named so, that is refused unless they `may_pool`.
    """
    shared = len(os.path.commonpath(paths).split("/"))
    named = {path: _split_in_name(path.replace("://", ":/").split("/", shared)[-1]) for path in paths}
    splits = set(named.values()) - {None}
    if "train" not in splits or len(splits) == 1:
        return {}
    unnamed = [path for path in paths if not named[path]]
    if unnamed and may_pool:
        return {}
    if unnamed:
        raise DataError(
            f"{unnamed[0]} is named for no split, and files beside it are. "
            "Name each split's files in split.files, or set split.train to 0.8 to pool them all."
        )
    return {name: [path for path in paths if named[path] == name] for name in SPLITS if name in splits}


def _split_in_name(path: str) -> str | None:
    words = {word.removesuffix("set").removesuffix("data") for word in split_words(path)}
    named = [name for name in SPLITS if words.intersection(SPLIT_WORDS[name])]
    return named[0] if len(named) == 1 else None


def hash_inputs(listed: Sequence[tuple[str, str]], shelf: SpanCache) -> list[InputFile]:
    """`listed` has each file's split and path."""
    pairs = zip(listed, shelf.digests([path for _, path in listed]), strict=True)
    return [InputFile(path=path, split=split, bytes=files.size(path), sha256=digest) for (split, path), digest in pairs]


def hashed_files(data: DataOptions, split: SplitOptions, shelf: SpanCache) -> list[InputFile]:
    found = hash_inputs([(name, path) for name, paths in input_files(data, split).items() for path in paths], shelf)
    if data.tables:
        names = (name for name, table in data.tables.items() for _ in find_files(table))
        return [file | {"table": name} for file, name in zip(found, names, strict=True)]
    return found


def file_stamps(data: DataOptions, split: SplitOptions) -> dict[str, list[float]]:
    paths = (path for group in input_files(data, split).values() for path in group)
    return {path: [files.size(path), files.modified(path)] for path in paths}
