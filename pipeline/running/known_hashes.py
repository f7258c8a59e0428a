"""The hashes of the data files that the last run of a name read, so that an unchanged file is not read again."""

import os
import time
from collections.abc import Callable

from ...components.formats.document import Document
from ...components.system import files
from ..store.record import Run
from ..store.root import Store, text_of

_CONTEXT = "rowmill_known_hashes"
# A file system's clock is coarse, so a file that was changed this lately could change again under the same stamp.
_SETTLED_SECONDS = 2


class _Known(Document):
    files: dict[str, tuple[str, str]] = {}  # By path: the stamp and the SHA-256.


class KnownHashes:
    def __init__(self, run: Run, store: Store) -> None:
        self._store, self._name, self._seen = store, run.name, _Known()
        self._earlier: _Known | None = None if run.cache else _Known()

    def sha256(self, path: str, advance: Callable[[int], object]) -> str:
        if self._earlier is None:
            self._earlier = _Known.parse(text_of(self._store.context(_CONTEXT, self._name), "known"))
        stamp, known = files.stamp(path), self._seen.files.get(path) or self._earlier.files.get(path)
        if known and known[0] == stamp:
            self._seen.files[path] = known
            advance(files.size(path))
            return known[1]
        is_settled = not files.is_local(path) or time.time() - os.stat(path).st_ctime > _SETTLED_SECONDS
        digest = files.sha256(path, advance)
        if is_settled and files.stamp(path) == stamp:
            self._seen.files[path] = stamp, digest
        return digest

    def save(self) -> None:
        if self._seen.files and self._seen != self._earlier:
            context = self._store.context(_CONTEXT, self._name)
            context.custom_properties["known"].string_value = self._seen.text()
            self._store.put(context)
