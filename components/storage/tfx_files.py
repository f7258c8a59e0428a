"""A file system for buckets in TFX's `fileio`, whose own hands their URLs to TensorFlow. Importing registers it."""

import io
import os
import types
from collections.abc import Iterator
from typing import Any

from tfx.dsl.io import filesystem, filesystem_registry

from . import files
from .file_systems import CLOUDS
from .globs import expand_glob


class TfxBucketFileSystem(filesystem.Filesystem):
    """A folder exists while it holds a file, so making one does nothing."""

    SUPPORTED_SCHEMES = CLOUDS
    exists = staticmethod(files.exists)
    isdir = staticmethod(files.is_folder)
    remove = staticmethod(files.remove)
    rmtree = staticmethod(files.remove)
    glob = staticmethod(expand_glob)
    mkdir = makedirs = staticmethod(lambda _: None)

    @staticmethod
    def open(name: str, mode: str = "r") -> Any:
        if "a" in mode:
            raise io.UnsupportedOperation(f"{name}: an object in a bucket cannot be appended to")
        if "w" in mode:
            file = files.writer(name)
        else:
            file = files.reader(name)
        if "b" in mode:
            return file
        return io.TextIOWrapper(file, "utf-8", newline="")

    @staticmethod
    def copy(src: str, dst: str, overwrite: bool = False) -> None:
        _check_target(dst, overwrite)
        files.link_or_copy(src, dst)

    @staticmethod
    def rename(src: str, dst: str, overwrite: bool = False) -> None:
        for name, path in files.by_name(src).items():
            target = os.path.join(dst, name).rstrip("/")
            _check_target(target, overwrite)
            files.rename(path, target)

    @staticmethod
    def listdir(path: str) -> list[str]:
        return sorted({name.partition("/")[0] for name in files.by_name(path)})

    @staticmethod
    def stat(path: str) -> Any:
        return types.SimpleNamespace(length=files.size(path), mtime_nsec=int(files.modified(path) * 1e9))

    @staticmethod
    def walk(top: str, topdown: bool = True, onerror: Any = None) -> Iterator[tuple[str, list[str], list[str]]]:
        names = files.by_name(top)
        folders = sorted({name.partition("/")[0] for name in names if "/" in name})
        file_names = [name for name in names if name and "/" not in name]
        if topdown:
            yield top, folders, file_names
        for folder in folders:
            yield from TfxBucketFileSystem.walk(os.path.join(top, folder), topdown)
        if not topdown:
            yield top, folders, file_names


def _check_target(path: str, overwrite: bool) -> None:
    if not overwrite and files.is_file(path):
        raise FileExistsError(path)


filesystem_registry.DEFAULT_FILESYSTEM_REGISTRY.register(TfxBucketFileSystem, priority=1)
