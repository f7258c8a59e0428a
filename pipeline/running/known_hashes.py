"""The digests of the data files that the last run of a name read, so that an unchanged file is not read again."""

import os
import time
from collections.abc import Sequence

from ...components.formats.document import Document
from ...components.storage import files
from ...components.storage.scratch import scratch_folder
from ...components.tables.digests import digests
from ...components.workers.tasks import Workers
from ..store.record import Run
from ..store.root import Store, string_property

_CONTEXT = "rowmill_known_hashes"
# A file system's clock is coarse, so a file that was changed this lately could change again under the same stamp.
_MIN_AGE_SECONDS = 2


class _Known(Document):
    files: dict[str, tuple[str, str]] = {}  # By path: the stamp and the digest.


class KnownHashes:
    def __init__(self, run: Run, store: Store, beam_args: Sequence[str] = ()) -> None:
        self._store, self._name, self._beam_args, self._seen = store, run.name, beam_args, _Known()
        self._earlier: _Known | None = None if run.cache else _Known()

    def digests(self, paths: Sequence[str]) -> list[str]:
        if self._earlier is None:
            self._earlier = _Known.parse(string_property(self._store.context(_CONTEXT, self._name), "known"))
        known, stamps = self._earlier.files | self._seen.files, {path: files.change_stamp(path) for path in paths}
        found = {path: known[path] for path in stamps if path in known and known[path][0] == stamps[path]}
        self._seen.files |= found
        if unknown := [path for path in stamps if path not in found]:
            settled = set(filter(_is_settled, unknown))
            with scratch_folder(self._store.path(self._name)) as scratch:
                for path, digest in zip(unknown, digests(unknown, Workers(scratch, self._beam_args)), strict=True):
                    found[path] = stamps[path], digest
            self._seen.files |= {path: found[path] for path in settled if files.change_stamp(path) == stamps[path]}
        return [found[path][1] for path in paths]

    def save(self) -> None:
        if self._seen.files and self._seen != self._earlier:
            context = self._store.context(_CONTEXT, self._name)
            context.custom_properties["known"].string_value = self._seen.text()
            self._store.put(context)


def _is_settled(path: str) -> bool:
    return not files.is_local(path) or time.time() - os.stat(path).st_ctime > _MIN_AGE_SECONDS
