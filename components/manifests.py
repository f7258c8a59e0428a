"""The list of an artifact's files, which says what it holds and whether it is still whole.

It is a property in ML Metadata and not a file, because stock components expect some artifacts to hold one file only.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from . import files

VERSION = 1
MANIFEST, CONTENT_HASH = "manifest", "content_hash"


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def describe(folder: str, known: Mapping[str, str], incidental: Sequence[str]) -> tuple[str, str]:
    """The manifest of `folder`, and a hash of its content.

    `known` has the hashes of files that were hashed as they were written. Files whose names start with one of
    `incidental` vary while the content does not, so the content hash leaves them out.
    """
    entries = {}
    for path in files.walk(folder):
        name = path[len(folder) :].lstrip("/")
        entries[name] = [files.size(path), files.modified(path), known.get(name) or files.sha256(path)]
    content = {name: entry[2] for name, entry in entries.items() if not name.startswith(tuple(incidental))}
    return json.dumps({"version": VERSION, "files": entries}), fingerprint(content)


def is_intact(folder: str, manifest: str) -> bool:
    """Whether `folder` holds the listed files and no others. Only a file whose time has changed is hashed again."""
    stored = json.loads(manifest or "{}")
    found = {path[len(folder) :].lstrip("/"): path for path in files.walk(folder)}
    if stored.get("version") != VERSION or set(found) != set(stored["files"]):
        return False
    return all(
        files.size(found[name]) == size
        and (files.modified(found[name]) == modified or files.sha256(found[name]) == digest)
        for name, (size, modified, digest) in stored["files"].items()
    )
