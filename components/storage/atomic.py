"""Writes files that appear whole or not at all: a hidden draft is written first, and then renamed."""

import contextlib
import contextvars
import os
import uuid
from collections.abc import Callable, Iterator
from typing import BinaryIO

from .files import is_local, remove, rename, writer
from .scratch import scratch_folder

_NAME_CHARACTERS = 40  # Of a file's name in its draft's, which must fit the file system's limit with a random id.
# The arguments of the innermost `drafts_in`.
_draft_settings: contextvars.ContextVar[tuple[str, Callable[[], bool]]] = contextvars.ContextVar("draft_settings")


class UnwantedFileError(Exception):
    """A file was finished after whoever asked for it had stopped waiting."""


@contextlib.contextmanager
def atomic_writer(path: str) -> Iterator[BinaryIO]:
    """Opens a file that replaces `path` if the block ends without an error. Two attempts may write it at once."""
    folder, name = os.path.split(path)
    draft_folder, is_wanted = _draft_settings.get((folder, None))
    with contextlib.ExitStack() as stack:
        if is_local(path) and not is_wanted:
            draft_folder = stack.enter_context(scratch_folder(folder))
        draft = os.path.join(draft_folder, f".{name[:_NAME_CHARACTERS]}.{uuid.uuid4().hex}")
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
    """Creates or replaces a file. A reader sees the old content or the new, and never a part."""
    with atomic_writer(path) as file:
        file.write(content)


@contextlib.contextmanager
def drafts_in(folder: str, is_wanted: Callable[[], bool]) -> Iterator[None]:
    """Makes this thread's `atomic_writer`s keep their drafts in `folder`.

    A killed worker leaves its drafts behind, and stock components read even the hidden files among a split's shards.
    If `is_wanted` returns False when a draft is finished, its writer raises `UnwantedFileError`.
    """
    token = _draft_settings.set((folder, is_wanted))
    try:
        yield
    finally:
        _draft_settings.reset(token)
