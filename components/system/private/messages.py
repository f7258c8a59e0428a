"""Failures that a library tells apart only in its words. Nothing else looks at a message's text."""

import errno
import os
import re


def is_disk_full(error: BaseException) -> bool:
    """TensorFlow, Beam, HDF5 and SQLite each report it in their own way."""
    return any(sign in str(error) for sign in (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "disk is full"))


def is_store_busy(error: Exception) -> bool:
    """Two first runs get in each other's way as ML Metadata creates its tables."""
    return bool(re.search("locked|concurrent|Deadlock|already exist", str(error)))


def is_job_cancelled(error: Exception) -> bool:
    return "CANCELLED" in str(error).partition(":")[0]


def needs_later_glibc(error: Exception) -> bool:
    return "GLIBC" in str(error)


def raised_on_worker(error: Exception, kind: type[Exception]) -> str:
    """The message of an exception of this class, which a runner hands back as part of a traceback's text."""
    found = re.findall(rf"\b{kind.__name__}: ([^\n]*?\.)(?: \[while|$)", str(error), re.MULTILINE)
    return found[-1] if found else ""
