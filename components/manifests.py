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


def hashes(manifest: str) -> dict[str, str]:
    """Each file's SHA-256, by its name within the artifact."""
    return {name: entry[2] for name, entry in json.loads(manifest or "{}").get("files", {}).items()}


def total_bytes(manifest: str) -> int:
    return sum(entry[0] for entry in json.loads(manifest or "{}").get("files", {}).values())


def of_saved_model(digests: Mapping[str, str]) -> str:
    """What identifies a SavedModel and any copy of it, given its files' hashes."""
    return fingerprint({name: digest for name, digest in digests.items() if is_part_of_saved_model(name)})


def is_part_of_saved_model(name: str) -> bool:
    return name == "saved_model.pb" or name.startswith("variables/variables.")


def verified(folder: str, manifest: str) -> str | None:
    """The manifest with the files' present times, or None unless `folder` holds the listed files and no others.

    Only a file whose time has changed is hashed again.
    """
    stored = json.loads(manifest or "{}")
    found = {path[len(folder) :].lstrip("/"): path for path in files.walk(folder)}
    if stored.get("version") != VERSION or set(found) != set(stored["files"]):
        return None
    for name, entry in stored["files"].items():
        size, modified, digest = entry
        entry[1] = files.modified(found[name])
        if files.size(found[name]) != size or (entry[1] != modified and files.sha256(found[name]) != digest):
            return None
    return json.dumps(stored)


def is_intact(folder: str, manifest: str) -> bool:
    return verified(folder, manifest) is not None
