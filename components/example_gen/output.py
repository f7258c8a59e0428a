"""The folder that `convert` writes to. It may hold anything, and only what a conversion provably wrote is replaced."""

import contextlib
import glob
import os
import re
from collections.abc import Collection

from ..formats.document import Document
from ..formats.examples import REJECTS_FILE, ExamplesMetadata
from ..formats.schema import SCHEMA_FILE, schema_of, write_schema
from ..storage import files, outputs
from ..system.errors import ConfigError
from .shard import SHARD_PREFIX

_SHARD = re.compile(rf"(Split-\w+/)?{SHARD_PREFIX}-\d+-of-\d+(\.gz|\.zlib)?")


class _Receipted(ExamplesMetadata):
    written: dict[str, str]  # Each file's `_stamp`. A run's artifact has none, so it is never replaced.


class _Journal(Document):
    """Stands in for table.json while files are exchanged, so that a conversion cut short there can be redone."""

    FILE = ".rowmill-replacing.json"

    names: list[str]


def replaceable_files(folder: str, inputs: Collection[str], may_reject: bool) -> list[str]:
    """The names of an earlier conversion's files. Raises `ConfigError` if any other file is in the way."""
    outputs.check_folder(folder, "Give a folder for the TFRecords.")
    table, found = _earlier_table(folder), []
    journal = _Journal.load(folder).names if _Journal.is_in(folder) else []
    read = set(map(_followed, inputs))
    for name in _names_in_the_way(folder):
        path = os.path.join(folder, name)
        is_input, is_inside = _followed(path) in read, _followed(path) == os.path.join(_followed(folder), name)
        if is_inside and not is_input and files.is_file(path) and (name in journal or _is_ours(path, name, table)):
            found.append(name)
        elif name == REJECTS_FILE and not may_reject:
            continue
        elif is_input:
            raise ConfigError(f"{folder} holds the input, which the output would replace. Give another folder.")
        else:
            raise ConfigError(
                f"{path} is not as a conversion wrote it, and would be replaced. Move it, or give another folder."
            )
    return found


def replace_conversion(folder: str, earlier: list[str], table: ExamplesMetadata, drafts: str, names: list[str]) -> None:
    """Moves `names` in from `drafts`. table.json goes first and comes last, so a folder that has one is complete."""
    write_schema(schema_of(table), os.path.join(drafts, SCHEMA_FILE))
    names = [*names, SCHEMA_FILE]
    _Receipted(**dict(table), written={name: _stamp(os.path.join(drafts, name)) for name in names}).save(drafts)
    _Journal(names=[*earlier, *names, ExamplesMetadata.FILE]).save(folder)
    for name in sorted(earlier, key=lambda name: name != ExamplesMetadata.FILE):
        files.remove(os.path.join(folder, name))
    for name in (*names, ExamplesMetadata.FILE):
        files.rename(os.path.join(drafts, name), os.path.join(folder, name))
    files.remove(os.path.join(folder, _Journal.FILE))
    for split in filter(None, set(map(os.path.dirname, earlier))):
        with contextlib.suppress(OSError):  # Only one that is left empty goes.
            os.rmdir(os.path.join(folder, split))


def _followed(path: str) -> str:
    return os.path.realpath(path) if files.is_local(path) else path.rstrip("/")


def _names_in_the_way(folder: str) -> list[str]:
    """Any shard counts: left beside the new ones, it would be read with them."""
    if not files.is_local(folder):
        names = list(files.by_name(folder))
    else:
        names = [*glob.glob("*", root_dir=folder), *glob.glob("Split-*/*", root_dir=folder)]
        for path in (os.path.join(folder, name) for name in names if re.fullmatch("Split-(train|eval|test)", name)):
            if os.path.islink(path) or not os.path.isdir(path):
                raise ConfigError(f"{path} is a link or a file, where a split's folder goes. Give another folder.")
    return sorted(
        name for name in names if name in (ExamplesMetadata.FILE, SCHEMA_FILE, REJECTS_FILE) or _SHARD.fullmatch(name)
    )


def _earlier_table(folder: str) -> _Receipted | None:
    try:
        table = _Receipted.load(folder) if files.is_file(os.path.join(folder, ExamplesMetadata.FILE)) else None
    except (ValueError, TypeError, AttributeError):  # JSON of another kind, or none.
        return None
    return table if table and all(_SHARD.fullmatch(shard.path) for shard in table.whole.shards) else None


def _stamp(path: str) -> str:
    """Hashing the shards would slow every conversion, and nobody edits one by hand."""
    return f"{files.size(path)} bytes" if _SHARD.fullmatch(os.path.basename(path)) else files.sha256(path)


def _is_ours(path: str, name: str, table: _Receipted | None) -> bool:
    if not table or name == ExamplesMetadata.FILE:
        return bool(table)
    return name in table.written and table.written[name] == _stamp(path)
