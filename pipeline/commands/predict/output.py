"""Where `predict` writes: a stream, a new file, or a file of earlier predictions. Any other needs `--force`."""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterator, Sequence
from typing import BinaryIO

from ....components.storage import files, outputs, ownership, permissions
from ....components.storage.disk import nearest_existing_path
from ....components.storage.scratch import scratch_folder, temporary_folder
from ....components.system.errors import ConfigError
from . import receipts
from .csv_output import PredictionsCsv
from .parquet import PredictionsParquet

_STDOUT = 1
_STDERR = 2


class PredictionsOutput:
    """The destination that `-o` names. Creating one raises `ConfigError` if it cannot be written to.

    Create it before standard output is diverted to a log. With `force` it replaces any file but the input.
    """

    def __init__(self, path: str, force: bool = False) -> None:
        self.path = path
        self.is_stdout = False
        self._force = force
        self._target = path  # What is written to: for a link to a file, that file.
        self._is_stream = False
        self._descriptor: int | None = None  # A copy of the open descriptor that `path` names, if it names one.
        if not path or path.endswith("/") or (files.is_folder(path) and not files.is_file(path)):
            raise ConfigError(f"{path!r} is a folder. Give a file with -o, such as {os.path.join(path, 'out.csv')}.")
        if files.is_local(path):
            self._examine_local_path()

    def refuse_inputs(self, paths: Sequence[str]) -> None:
        """Raises `ConfigError` if the output is one of these files, under any name."""
        for path in paths:
            is_same_file = os.path.isfile(self.path) and os.path.isfile(path) and os.path.samefile(self.path, path)
            is_same_url = not files.is_local(path) and path == self.path
            if is_same_file or is_same_url:
                raise ConfigError(f"{self.path} is the input. Give another file with -o.")

    @contextlib.contextmanager
    def writer(self, data: Collection[str] = ()) -> Iterator[tuple[BinaryIO, str]]:
        """Gives the open file and a scratch folder. A file appears atomically, no more readable than `data`."""
        if self._is_stream:
            with self._open_stream() as stream, temporary_folder() as scratch:
                yield stream, scratch
            return
        self._check_replaceable()
        with scratch_folder(os.path.dirname(self._target)) as scratch:
            permissions.make_folder(scratch, data)
            draft = os.path.join(scratch, "predictions.csv")
            with files.writer(draft) as file:
                yield file, scratch
            self._check_replaceable()  # A file may have been put there since.
            if os.path.isfile(self._target):
                shutil.copymode(self._target, draft)
            permissions.restrict(draft, data)
            receipts.publish(draft, self._target)

    @contextlib.contextmanager
    def table(self, file: BinaryIO, names: Sequence[str], kept: int) -> Iterator[PredictionsCsv | PredictionsParquet]:
        """Gives what writes batches to `writer`'s file: as Parquet if the output's name says so, and otherwise as CSV.

        `names` are the columns. The first `kept` of them hold the user's own cells.
        """
        if not self.path.lower().endswith((".parquet", ".pq")):
            yield PredictionsCsv(file, names, kept)
            return
        with PredictionsParquet(file, names) as parquet:
            yield parquet

    def _examine_local_path(self) -> None:
        """Finds out whether the path is a descriptor, a stream or a file, and checks that it can be written to."""
        try:
            status = os.stat(self.path)
        except FileNotFoundError:
            self._use_file()
            return
        except OSError as error:
            raise ConfigError(f"{self.path}: {error.strerror}. Give another file with -o.") from None
        descriptor = _named_descriptor(self.path, status)
        if descriptor is not None:
            self._is_stream = True
            self.is_stdout = descriptor == _STDOUT
            self._descriptor = os.dup(descriptor)
        elif outputs.is_stream(self.path):
            self._is_stream = True
            _check_writable(self.path)
        elif stat.S_ISREG(status.st_mode):
            self._use_file()
        else:
            raise ConfigError(f"{self.path} is a disk or a socket. Give a file with -o.")

    def _use_file(self) -> None:
        self._target = os.path.realpath(self.path)  # So that a link stays a link.
        if os.path.exists(self._target):
            _check_writable(self._target)
        _check_writable(nearest_existing_path(os.path.dirname(self._target)))

    def _open_stream(self) -> BinaryIO:
        if self._descriptor is None:
            return open(self.path, "wb")
        return open(self._descriptor, "wb")

    def _check_replaceable(self) -> None:
        if self._force or ownership.is_replaceable(self._target, receipts.read_proofs):
            return
        remedy = "Give another file with -o, or replace this one with --force."
        raise ownership.not_replaceable_error(self.path, "a file of predictions", remedy)


def _check_writable(path: str) -> None:
    if not os.access(path, os.W_OK):
        raise ConfigError(f"{path} cannot be written to. Check its permissions, or give another file with -o.")


def _named_descriptor(path: str, status: os.stat_result) -> int | None:
    """The open descriptor of this process that `path` names, as /dev/stdout does, or None.

    Opening such a path again would empty a file that the shell opened with `>>`.
    """
    if os.path.samestat(status, os.stat(os.devnull)):
        return None
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", path)
    if numbered:
        candidates = [int(numbered[1])]
    elif path == "/dev/stderr":
        candidates = [_STDERR, _STDOUT]
    else:
        candidates = [_STDOUT, _STDERR]
    for descriptor in candidates:
        with contextlib.suppress(OSError):
            if os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    return None
