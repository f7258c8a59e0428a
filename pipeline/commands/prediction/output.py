"""Where `predict` writes: a stream, a new file, or a file of earlier predictions, and never anything else."""

import contextlib
import csv
import io
import itertools
import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from ....components.system import files
from ....components.system.errors import ConfigError
from .parquet import PredictionsParquet, marked_names
from .spelling import PredictionsCsv

_HEADER_BYTES = 1 << 22
# The columns of any model with one label, after those that were kept.
_ANY_OUTPUTS = re.compile(
    r"prediction(\0probability_[^\0]*)*(\0reason_\d+\0effect_\d+)*|prediction_0(\0prediction_\d+)*"
)
_SEAL = "user.rowmill.sha256"  # An extended attribute, since a CSV has no room for a hash.


class Output:
    """Refuses at once what it cannot write to. Make it before standard output is diverted to a log."""

    def __init__(self, path: str) -> None:
        self.path = self._target = path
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
        folders = [] if self._is_stream else [files.nearest_folder(os.path.dirname(self._target))]
        for needed in (*([self._target] if found else []), *folders):
            if not os.access(needed, os.W_OK):
                raise ConfigError(
                    f"{needed} cannot be written to. Check its permissions, or give another file with -o."
                )

    def refuse_inputs(self, paths: Sequence[str]) -> None:
        is_here = files.is_local(self.path) and os.path.isfile(self.path)
        for path in paths:
            if (is_here and os.path.samefile(self.path, path)) if files.is_local(path) else path == self.path:
                raise ConfigError(f"{self.path} is the input. Give another file with -o.")

    @contextlib.contextmanager
    def writer(self, outputs: Sequence[str], kept: Sequence[str] = ()) -> Iterator[tuple[BinaryIO, str]]:
        """The file, and a scratch folder. A file appears whole or not at all. `outputs` are the model's own columns."""
        if self._is_stream:
            stream = open(self.path if self._descriptor is None else self._descriptor, "wb")  # noqa: SIM115
            with stream, files.temporary() as scratch:
                yield stream, scratch
            return
        self._refuse_others(outputs, kept)
        with files.scratch(os.path.dirname(self._target)) as scratch:
            with files.writer(draft := os.path.join(scratch, "predictions.csv")) as file:
                yield file, scratch
            self._refuse_others(outputs, kept)  # One may have been put there since.
            with contextlib.suppress(OSError, AttributeError):
                if files.is_local(draft):
                    os.setxattr(draft, _SEAL, files.sha256(draft).encode())
            if os.path.isfile(self._target):
                shutil.copymode(self._target, draft)
            files.rename(draft, self._target)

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

    def _refuse_others(self, outputs: Sequence[str], kept: Sequence[str]) -> None:
        if not (files.is_file(path := self._target) and files.size(path)):
            return
        try:
            is_ours = os.getxattr(path, _SEAL).decode() == files.sha256(path)
        except (OSError, AttributeError):  # It has no seal, or the file system keeps none.
            head = files.read(path, 0, min(_HEADER_BYTES, files.size(path)))
            is_ours = _are_ours(marked_names(path) if head.startswith(b"PAR1") else _header(head), outputs, kept)
        if not is_ours:
            raise ConfigError(
                f"{self.path} exists, and is not predictions as Rowmill wrote them. "
                "Remove it, or give another file with -o."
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


def _header(head: bytes) -> list[str]:
    """A spreadsheet that saves the file again ends its lines otherwise, so that edited predictions are safe too."""
    text = io.StringIO(head.decode(errors="replace"), newline="")
    try:
        names = next(csv.reader(text))
    except csv.Error:
        return []
    line = text.getvalue()[: text.tell()]
    return names if line.endswith("\n") and not line.endswith("\r\n") else []


def _are_ours(names: Sequence[str], outputs: Sequence[str], kept: Sequence[str]) -> bool:
    own = "\0".join(itertools.dropwhile(lambda name: name in kept, names)).removesuffix("\0error")
    return own == "\0".join(outputs) or bool(_ANY_OUTPUTS.fullmatch(own))
