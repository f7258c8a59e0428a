"""Where `predict` writes: a stream, a new file, or a file of earlier predictions. Any other needs `--force`."""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterator, Sequence
from typing import BinaryIO

from ....components.storage import files, permissions
from ....components.storage.disk import nearest_existing_path
from ....components.storage.scratch import scratch_folder, temporary_folder
from ....components.system.errors import ConfigError
from . import receipts
from .csv_output import PredictionsCsv
from .parquet import PredictionsParquet


class PredictionsOutput:
    """Refuses at once what it cannot write to. Make it before standard output is diverted to a log.

    With `force` it replaces any file but the input.
    """

    def __init__(self, path: str, force: bool = False) -> None:
        self.path = self._target = path
        self._force = force
        self.is_stdout = self._is_stream = False
        self._descriptor: int | None = None
        if not path or path.endswith("/") or (files.exists(path) and self._is_folder()):
            raise ConfigError(f"{path!r} is a folder. Give a file with -o, such as {os.path.join(path, 'out.csv')}.")
        if files.is_local(path):
            self._examine()

    def _is_folder(self) -> bool:
        return os.path.isdir(self.path) if files.is_local(self.path) else not files.is_file(self.path)

    def _examine(self) -> None:
        try:
            found = os.stat(self.path)
        except FileNotFoundError:
            found = None
        except OSError as error:
            raise ConfigError(f"{self.path}: {error.strerror}. Give another file with -o.") from None
        if found and (descriptor := _descriptor(self.path, found)) is not None:
            self.is_stdout, self._is_stream, self._descriptor = descriptor == 1, True, os.dup(descriptor)
            return
        self._is_stream = bool(found and (stat.S_ISFIFO(found.st_mode) or stat.S_ISCHR(found.st_mode)))
        if found and not (self._is_stream or stat.S_ISREG(found.st_mode)):
            raise ConfigError(f"{self.path} is a disk or a socket. Give a file with -o.")
        self._target = self.path if self._is_stream else os.path.realpath(self.path)  # A link stays a link.
        folders = [] if self._is_stream else [nearest_existing_path(os.path.dirname(self._target))]
        for needed in (*([self._target] if found else []), *folders):
            if not os.access(needed, os.W_OK):
                raise ConfigError(
                    f"{needed} cannot be written to. Check its permissions, or give another file with -o."
                )

    def refuse_inputs(self, paths: Sequence[str]) -> None:
        for path in paths:
            is_same_file = os.path.isfile(self.path) and os.path.isfile(path) and os.path.samefile(self.path, path)
            if is_same_file or (not files.is_local(path) and path == self.path):
                raise ConfigError(f"{self.path} is the input. Give another file with -o.")

    @contextlib.contextmanager
    def writer(self, data: Collection[str] = ()) -> Iterator[tuple[BinaryIO, str]]:
        """The file, and a scratch folder. A file appears whole or not at all, no more readable than `data`."""
        if self._is_stream:
            stream = open(self.path if self._descriptor is None else self._descriptor, "wb")  # noqa: SIM115
            with stream, temporary_folder() as scratch:
                yield stream, scratch
            return
        self._refuse_others()
        with scratch_folder(os.path.dirname(self._target)) as scratch:
            permissions.make_folder(scratch, data)
            with files.writer(draft := os.path.join(scratch, "predictions.csv")) as file:
                yield file, scratch
            self._refuse_others()  # One may have been put there since.
            if os.path.isfile(self._target):
                shutil.copymode(self._target, draft)
            permissions.restrict(draft, data)
            receipts.publish(draft, self._target)

    @contextlib.contextmanager
    def table(self, file: BinaryIO, names: Sequence[str], kept: int) -> Iterator[PredictionsCsv | PredictionsParquet]:
        """What writes batches to `writer`'s file: as Parquet if the name says so, and otherwise as CSV."""
        if not self.path.lower().endswith((".parquet", ".pq")):
            yield PredictionsCsv(file, names, kept)
            return
        written = PredictionsParquet(file, names)
        try:
            yield written
        except BaseException:
            written.abandon()
            raise
        written.finish()

    def _refuse_others(self) -> None:
        """An empty file, such as `mktemp` makes, has nothing to lose."""
        if self._force or not files.is_file(self._target) or not files.size(self._target):
            return
        if not receipts.is_unchanged_output(self._target):
            raise ConfigError(
                f"{self.path} exists, and is not predictions as Rowmill wrote them. "
                "Give another file with -o, or replace this one with --force."
            )


def _descriptor(path: str, found: os.stat_result) -> int | None:
    """That of this process's which `path` names, as /dev/stdout does. To open it anew would lose a shell's `>>`."""
    if os.path.samestat(found, os.stat(os.devnull)):
        return None
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", path)
    for descriptor in [int(numbered[1])] if numbered else (2, 1) if path == "/dev/stderr" else (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(found, os.fstat(descriptor)):
                return descriptor
    return None
