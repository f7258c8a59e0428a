"""The list of an artifact's files, which says what it holds and whether it is still whole.

It is a property in ML Metadata and not a file, because stock components expect some artifacts to hold one file only.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence

from ..formats.document import Document
from ..storage import files

VOLATILE_MODEL_FILES = (
    "saved_model.pb",
    "fingerprint.pb",
    "variables",
)  # Of a SavedModel: they differ at every export.


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class ArtifactManifest(Document):
    files: dict[str, tuple[int, float, str]] = {}  # By name within the artifact: size, time and SHA-256.

    @classmethod
    def of(cls, folder: str, known: Mapping[str, str] | None = None) -> "ArtifactManifest":
        """`known` has the hashes of files that were hashed as they were written."""
        entries = {
            name: (files.size(path), files.modified(path), (known or {}).get(name) or files.sha256(path))
            for name, path in files.by_name(folder).items()
        }
        return cls(files=entries)

    @property
    def hashes(self) -> dict[str, str]:
        return {name: digest for name, (_, _, digest) in self.files.items()}

    def content_hash(self, incidental: Sequence[str] = ()) -> str:
        """Files whose names start with one of `incidental` vary while the content does not, and are left out."""
        return fingerprint({name: one for name, one in self.hashes.items() if not name.startswith(tuple(incidental))})

    def verified(self, folder: str) -> "ArtifactManifest | None":
        """This with the files' present times, or None unless `folder` holds the listed files and no others.

        Only a file whose time has changed is hashed again.
        """
        found, entries = files.by_name(folder), {}
        if set(found) != set(self.files):
            return None
        for name, (size, modified, digest) in self.files.items():
            entries[name] = size, (now := files.modified(found[name])), digest
            if files.size(found[name]) != size or (now != modified and files.sha256(found[name]) != digest):
                return None
        return ArtifactManifest(files=entries)


def saved_model_hash(digests: Mapping[str, str]) -> str:
    """What identifies a SavedModel and any copy of it, given its files' hashes."""
    return fingerprint({name: digest for name, digest in digests.items() if is_part_of_saved_model(name)})


def is_part_of_saved_model(name: str) -> bool:
    return name == "saved_model.pb" or name.startswith("variables/variables.")
