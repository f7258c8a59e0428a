"""Gives TensorFlow local folders that stand for those in a bucket.

It has no file system for S3. Its own for GCS takes 64 MiB for each open file, and the Trainer opens hundreds.
The copies lie among the temporary files, and go as soon as they have served.
"""

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator

from . import files
from .file_systems import CLOUDS
from .links import glob_free_path
from .scratch import temporary_folder


def is_needed(path: str) -> bool:
    """Whether Rowmill's own steps keep TensorFlow from opening `path` itself."""
    return path.startswith(CLOUDS)


def is_out_of_reach(path: str) -> bool:
    """Whether TensorFlow cannot open `path` at all."""
    return path.startswith("s3://")


def has_room_for(folder: str) -> bool:
    """Whether a local copy of `folder` would take at most half of the space that is free for temporary files."""
    needed = sum(files.parallel_map(files.size, files.walk(folder), folder))
    return needed <= shutil.disk_usage(tempfile.gettempdir()).free // 2


@contextlib.contextmanager
def for_reading(folder: str, skipped: tuple[str, ...] = ()) -> Iterator[str]:
    """Gives a path at which TensorFlow can read what `folder` holds. A copy lacks the subfolders `skipped`."""
    if not is_needed(folder):
        yield glob_free_path(folder)
        return
    with temporary_folder() as local:
        _copy_folder(folder, local, skipped)
        yield glob_free_path(local)


def for_lifetime_of(owner: object, folder: str, skipped: tuple[str, ...] = ()) -> str:
    """Like `for_reading`, but the path is valid as long as `owner` lives. A loaded graph goes on reading its assets."""
    stack = contextlib.ExitStack()
    weakref.finalize(owner, stack.close)
    return stack.enter_context(for_reading(folder, skipped))


@contextlib.contextmanager
def for_writing(folder: str) -> Iterator[str]:
    """Gives `folder`, or for any URL a local folder that is copied there afterwards: libraries rename folders."""
    if files.is_local(folder):
        yield glob_free_path(folder)
        return
    with temporary_folder() as local:
        yield glob_free_path(local)
        _copy_folder(local, folder)


@contextlib.contextmanager
def for_resuming(folder: str | None) -> Iterator[str]:
    """Gives a local folder with what `folder` holds, or with no `folder` a temporary one.

    For a URL it is a copy, which takes the original's place only if the work fails or is interrupted.
    """
    if folder and files.is_local(folder):
        os.makedirs(folder, exist_ok=True)
        yield glob_free_path(folder)
        return
    with temporary_folder() as local:
        if folder:
            _copy_folder(folder, local)
        try:
            yield glob_free_path(local)
        except BaseException:
            if folder:
                files.remove(folder)
                _copy_folder(local, folder)
            raise


def _copy_folder(source: str, target: str, skipped: tuple[str, ...] = ()) -> None:
    def copy(name: str) -> None:
        files.copy(os.path.join(source, name), os.path.join(target, name))

    names = [name for name in files.by_name(source) if ".." not in name.split("/")]  # An object may have any name.
    names = [name for name in names if name.partition("/")[0] not in skipped]
    bucket_folder = source
    if files.is_local(source):
        bucket_folder = target
    list(files.parallel_map(copy, names, bucket_folder))
