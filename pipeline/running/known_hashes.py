"""The digests of the data files that the last run of a name read, so that an unchanged file is not read again."""

import os
import time
from collections.abc import Sequence

from ...components.executors.span_cache import SpanCache
from ...components.formats.document import Document
from ...components.storage import files
from ...components.storage.scratch import scratch_folder
from ...components.tables.digests import digests
from ...components.workers.tasks import Workers
from ..store.record import Run
from ..store.root import Store

_CONTEXT = "rowmill_known_hashes"
# A file system's clock is coarse, so a file that was changed this lately could change again under the same stamp.
_MIN_AGE_SECONDS = 2


class _FileDigests(Document):
    files: dict[str, tuple[str, str]] = {}  # By path: the change stamp and the digest.


class KnownHashes:
    """Making one reads the stored digests of the run's name, unless the run may not use the cache."""

    def __init__(self, run: Run, store: Store) -> None:
        self._store = store
        self._name = run.name
        self._stored = _FileDigests()
        if run.cache:
            self._stored = _FileDigests.parse(store.text(_CONTEXT, run.name, "known"))
        self._used = _FileDigests()  # Those of this run's files.

    def stored_digest(self, path: str) -> str:
        """The file's digest if it has not changed since the last run read it, and otherwise ""."""
        stamp, digest = self._stored.files.get(path, ("", ""))
        if digest and stamp == files.change_stamp(path):
            return digest
        return ""

    def digests(self, paths: Sequence[str], beam_args: Sequence[str]) -> list[str]:
        """The files' digests, in order. Beam hashes the files whose change stamp is not the known one."""
        known = self._stored.files | self._used.files
        stamps = {path: files.change_stamp(path) for path in paths}
        by_path = {}
        for path, stamp in stamps.items():
            known_stamp, digest = known.get(path, (None, ""))
            if known_stamp == stamp:
                by_path[path] = digest
                self._used.files[path] = known[path]
        unknown = [path for path in stamps if path not in by_path]
        if unknown:
            old_enough = [path for path in unknown if _is_old_enough(path)]
            with scratch_folder(self._store.path(self._name)) as scratch:
                by_path |= zip(unknown, digests(unknown, Workers(scratch, beam_args)), strict=True)
            for path in old_enough:
                if files.change_stamp(path) == stamps[path]:  # It has not changed while it was read.
                    self._used.files[path] = (stamps[path], by_path[path])
        return [by_path[path] for path in paths]

    def save(self) -> None:
        """Replaces the stored digests with those of the files that this run has asked for."""
        if self._used.files and self._used.files != self._stored.files:
            self._store.save_text(_CONTEXT, self._name, "known", self._used.text())


class StoredDigests(SpanCache):
    """A span cache for making ExampleGen's key without reading the data."""

    def __init__(self, known: KnownHashes) -> None:
        super().__init__()
        self._known = known

    def digests(self, paths: Sequence[str]) -> list[str]:
        return [self._known.stored_digest(path) or self.unknown_digest(path) for path in paths]

    def unknown_digest(self, path: str) -> str:
        """What stands for the digest of a file whose change stamp is not the stored one."""
        return f"new {path}"


def _is_old_enough(path: str) -> bool:
    return not files.is_local(path) or time.time() - os.stat(path).st_ctime > _MIN_AGE_SECONDS
