"""Failures that a library tells apart only in its words. Nothing else looks at a message's text."""

import errno
import os
import re


def is_disk_full(error: BaseException) -> bool:
    """Whether the error reports a full disk or quota. TensorFlow, Beam, HDF5 and SQLite each have their own class."""
    return any(sign in str(error) for sign in (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "disk is full"))


def is_store_busy(error: Exception) -> bool:
    """Whether ML Metadata failed because of another process, as when two first runs both create its tables."""
    return bool(re.search("locked|concurrent|deadlock|already exist", str(error), re.IGNORECASE))


def is_job_cancelled(error: Exception) -> bool:
    """Whether a Beam job failed because it was cancelled."""
    return "CANCELLED" in str(error).partition(":")[0]


def needs_later_glibc(error: Exception) -> bool:
    """Whether an import failed because the system's glibc is too old."""
    return "GLIBC" in str(error)


def raised_on_worker(error: Exception, kind: type[Exception]) -> str:
    """The message of the last exception of the class `kind` in a Beam runner's error, or empty if it has none.

    A runner hands back a worker's exception only as the text of a traceback.
    """
    messages = re.findall(rf"\b{kind.__name__}: ([^\n]*?\.)(?: \[while|$)", str(error), re.MULTILINE)
    if not messages:
        return ""
    return messages[-1]
