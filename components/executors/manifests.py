"""The list of an artifact's files, which says what it holds and whether it is still intact.

It is a property in ML Metadata and not a file, because stock components expect some artifacts to hold one file only.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence

from ..formats.document import Document
from ..storage import files
from ..storage.ownership import FileProof

# The files of a SavedModel that differ at every export, even of the same model.
VOLATILE_MODEL_FILES = ("saved_model.pb", "fingerprint.pb", "variables")


def fingerprint(value: object) -> str:
    """The SHA-256 of a value's JSON, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class ArtifactManifest(Document):
    """The files that a step wrote to one artifact."""

    files: dict[str, tuple[int, float, str]] = {}  # By name within the artifact: size, modification time and SHA-256.

    @classmethod
    def of(cls, folder: str, known: Mapping[str, str] | None = None) -> "ArtifactManifest":
        """Describes the files in `folder`. Those whose hashes are in `known`, by name, are not read."""
        known = known or {}
        entries = {}
        for name, path in files.by_name(folder).items():
            entries[name] = (files.size(path), files.modified(path), known.get(name) or files.sha256(path))
        return cls(files=entries)

    @property
    def hashes(self) -> dict[str, str]:
        """Each file's SHA-256, by name."""
        return {name: digest for name, (_, _, digest) in self.files.items()}

    def content_hash(self, incidental: Sequence[str] = ()) -> str:
        """One hash of all names and contents, except of the files whose names start with one of `incidental`.

        Those are files that vary while the artifact's meaning does not.
        """
        prefixes = tuple(incidental)
        return fingerprint({name: digest for name, digest in self.hashes.items() if not name.startswith(prefixes)})

    def proofs(self, name: str) -> list[FileProof]:
        """What was recorded of the file `name`. Empty if the step did not write it."""
        if name not in self.files:
            return []
        size, modified, digest = self.files[name]
        return [FileProof(size, digest, modified)]

    def verified(self, folder: str) -> "ArtifactManifest | None":
        """A copy with the files' present times, or None unless `folder` holds the listed files and no others.

        Only a file whose time has changed is hashed again.
        """
        paths = files.by_name(folder)
        if set(paths) != set(self.files):
            return None
        entries = {}
        for name, (size, modified, digest) in self.files.items():
            present_time = files.modified(paths[name])
            if not FileProof(size, digest, modified).matches(paths[name], present_time):
                return None
            entries[name] = (size, present_time, digest)
        return ArtifactManifest(files=entries)


def hashes_below(folder: str, hashes: Mapping[str, str]) -> dict[str, str]:
    """The hashes of the files in the subfolder `folder`, by their names within it."""
    prefix = f"{folder}/"
    return {name.removeprefix(prefix): digest for name, digest in hashes.items() if name.startswith(prefix)}


def saved_model_hash(digests: Mapping[str, str]) -> str:
    """The hash that identifies a SavedModel and any copy of it, given its files' hashes by name."""
    return fingerprint({name: digest for name, digest in digests.items() if is_part_of_saved_model(name)})


def is_part_of_saved_model(name: str) -> bool:
    """Whether the file `name` holds a SavedModel's graph or its variables."""
    return name == "saved_model.pb" or name.startswith("variables/variables.")
