"""Writes files that appear whole or not at all."""

import contextlib
import contextvars
import os
import uuid
from collections.abc import Callable, Iterator
from typing import BinaryIO

from .files import is_local, remove, rename, writer
from .scratch import scratch_folder

_drafting: contextvars.ContextVar[tuple[str, Callable[[], bool]]] = contextvars.ContextVar("drafting")


class UnwantedFileError(Exception):
    """A file was finished after whoever asked for it had stopped waiting."""


@contextlib.contextmanager
def atomic_writer(path: str) -> Iterator[BinaryIO]:
    """A file that appears whole or not at all, even if two attempts write it at once."""
    folder, name = os.path.split(path)
    drafts, is_wanted = _drafting.get((folder, None))
    with scratch_folder(folder) if is_local(path) and not is_wanted else contextlib.nullcontext(drafts) as drafts:
        draft = os.path.join(drafts, f".{name[:40]}.{uuid.uuid4().hex}")
        try:
            with writer(draft) as file:
                yield file
            if is_wanted and not is_wanted():
                raise UnwantedFileError(path)
            rename(draft, path)
        except BaseException:
            remove(draft)
            raise


def write_atomically(path: str, content: bytes) -> None:
    with atomic_writer(path) as file:
        file.write(content)


@contextlib.contextmanager
def drafts_in(folder: str, is_wanted: Callable[[], bool]) -> Iterator[None]:
    """Has this thread's `atomic_writer`s keep their drafts in `folder`, and raise `UnwantedFileError` unless `is_wanted`.

    A killed worker leaves its drafts behind, and stock components read even the hidden files among a split's shards.
    """
    token = _drafting.set((folder, is_wanted))
    try:
        yield
    finally:
        _drafting.reset(token)
