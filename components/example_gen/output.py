"""The folder that `convert` writes to. It may hold anything, and only what a conversion provably wrote is replaced."""

import contextlib
import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection

from ..formats.document import Document
from ..formats.examples import REJECTS_FILE, ExamplesMetadata
from ..formats.schema import SCHEMA_FILE, schema_of, write_schema
from ..storage import files, outputs, ownership
from ..storage.ownership import FileProof
from ..system.errors import ConfigError
from .options import SPLITS
from .shard import SHARD_PREFIX

_SHARD_NAME = re.compile(rf"(Split-\w+/)?{SHARD_PREFIX}-\d+-of-\d+(\.gz|\.zlib)?")
_TABLE_FILE = ExamplesMetadata.FILE


class _Receipt(ExamplesMetadata):
    """The table.json that `convert` writes. A run's artifact lacks `written`, so it is never replaced."""

    written: dict[str, str]  # By file name: `123 bytes` for a shard, and the SHA-256 of any other file.


class _Journal(Document):
    """Stands in for table.json while files are exchanged, so that a conversion cut short there can be redone."""

    FILE = ".rowmill-replacing.json"

    names: list[str]  # Of the old files and the new ones.


def replaceable_files(folder: str, inputs: Collection[str], may_reject: bool) -> list[str]:
    """The names of the files in `folder` that a conversion must remove. Raises `ConfigError` if it may not remove one.

    `inputs` are the paths that the conversion reads. Unless it `may_reject` rows, a user's own rejects.csv can stay.
    """
    outputs.check_folder(folder, "Give a folder for the TFRecords.")
    proofs = _read_proofs(folder)
    input_paths = {files.resolve_links(path) for path in inputs}
    names = []
    for name in _names_in_the_way(folder):
        path = os.path.join(folder, name)
        is_input = files.resolve_links(path) in input_paths
        is_candidate = not is_input and ownership.lies_inside(folder, name)
        if name == REJECTS_FILE and not may_reject:
            if is_candidate and ownership.is_as_written(path, proofs[path]):
                names.append(name)
        elif is_candidate and ownership.is_replaceable(path, lambda path: proofs[path]):
            names.append(name)
        elif is_input:
            raise ConfigError(f"{folder} holds the input, which the output would replace. Give another folder.")
        else:
            raise ownership.not_replaceable_error(path, "a conversion's file", "Move it, or give another folder.")
    return names


def replace_conversion(folder: str, earlier: list[str], table: ExamplesMetadata, drafts: str, names: list[str]) -> None:
    """Removes the files `earlier` from `folder`, and moves in the files `names` from the folder `drafts`.

    It adds the schema and table.json. That is removed first and arrives last, so a folder that has one is complete.
    """
    write_schema(schema_of(table), os.path.join(drafts, SCHEMA_FILE))
    names = [*names, SCHEMA_FILE]
    written = {name: _receipt_entry(os.path.join(drafts, name)) for name in names}
    _Receipt(**dict(table), written=written).save(drafts)

    _Journal(names=[*earlier, *names, _TABLE_FILE]).save(folder)
    for name in sorted(earlier, key=lambda name: name != _TABLE_FILE):
        files.remove(os.path.join(folder, name))
    for name in (*names, _TABLE_FILE):
        files.rename(os.path.join(drafts, name), os.path.join(folder, name))
    files.remove(os.path.join(folder, _Journal.FILE))

    for split in {os.path.dirname(name) for name in earlier if "/" in name}:
        with contextlib.suppress(OSError):  # Only a folder that is left empty is removed.
            os.rmdir(os.path.join(folder, split))


def _names_in_the_way(folder: str) -> list[str]:
    """The files that a conversion would write over, and every shard, which would be read with the new ones."""
    if files.is_local(folder):
        names = [*glob.glob("*", root_dir=folder), *glob.glob("Split-*/*", root_dir=folder)]
        for path in (os.path.join(folder, f"Split-{split}") for split in SPLITS):
            if os.path.islink(path) or (os.path.exists(path) and not os.path.isdir(path)):
                raise ConfigError(f"{path} is a link or a file, where a split's folder goes. Give another folder.")
    else:
        names = list(files.by_name(folder))
    fixed_names = (_TABLE_FILE, SCHEMA_FILE, REJECTS_FILE)
    return sorted(name for name in names if name in fixed_names or _SHARD_NAME.fullmatch(name))


def _read_proofs(folder: str) -> defaultdict[str, list[FileProof]]:
    """By path, what the receipt and the journal in `folder` say of each file."""
    proofs: defaultdict[str, list[FileProof]] = defaultdict(list)
    if _Journal.is_in(folder):
        for name in _Journal.load(folder).names:
            proofs[os.path.join(folder, name)].append(FileProof())  # It may be the old file or the new one.
    if not files.is_file(os.path.join(folder, _TABLE_FILE)):
        return proofs
    try:
        receipt = _Receipt.load(folder)
    except (ValueError, TypeError, AttributeError):  # JSON of another kind, or no JSON.
        return proofs
    if all(_SHARD_NAME.fullmatch(shard.path) for shard in receipt.whole.shards):
        proofs[os.path.join(folder, _TABLE_FILE)].append(FileProof())  # A valid receipt is its own proof.
        for name, entry in receipt.written.items():
            size = re.fullmatch(r"([0-9]+) bytes", entry)
            proof = FileProof(sha256=entry)
            if size:
                proof = FileProof(size=int(size[1]))
            proofs[os.path.join(folder, name)].append(proof)
    return proofs


def _receipt_entry(path: str) -> str:
    """A shard gets only its size: hashing the shards would slow every conversion, and nobody edits one by hand."""
    if _SHARD_NAME.fullmatch(os.path.basename(path)):
        return f"{files.size(path)} bytes"
    return files.sha256(path)
