"""The failures that Rowmill explains in a sentence, each with the exit code that it stands for."""

import difflib
import errno
import os
from collections.abc import Iterable


class RowmillError(Exception):
    """A failure whose message is all that the user needs: where it is, and the remedy."""

    exit_code = 1


class MachineError(RowmillError):
    """The machine cannot do the work, such as for want of disk space."""


class ConfigError(RowmillError):
    """A flag or a config key is wrong."""

    exit_code = 2


class DivergedError(ConfigError):
    """The loss is no longer a number."""


class DataError(RowmillError):
    """The data cannot be read as its author meant it."""

    exit_code = 2


class GateError(RowmillError):
    """A check that the user asked for said no."""

    exit_code = 3


def is_disk_full(error: Exception) -> bool:
    """TensorFlow, Beam, HDF5 and SQLite each report it in their own way."""
    signs = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "disk is full")
    return any(sign in str(error) for sign in signs)


def nearest(name: str, valid: Iterable[str]) -> str:
    """The valid name that is most like `name`."""
    return max(valid, key=lambda other: difflib.SequenceMatcher(None, name.casefold(), other.casefold()).ratio())


def listing(names: Iterable[object], most: int = 8) -> str:
    """`a, b, c and 4 more`."""
    words = [str(name) for name in names]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def quoted(cell: str | bytes, most: int = 40) -> str:
    """A cell as a message shows it: short, with control characters escaped."""
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else cell
    return repr(text if len(text) <= most else text[:most] + "…")


def counted(count: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
