"""Other names for paths, for the libraries that take every path for a glob.

TensorFlow does so when it restores variables, and Beam when it reads or finishes files. Escaping does not help, as
they also open the same text as it is.
"""

import atexit
import contextlib
import functools
import os
import re
import tempfile

from . import files
from .scratch import temporary_folder

GLOB_SIGN = r"[*?\[\\]"
_kept = contextlib.ExitStack()


def glob_free_path(path: str) -> str:
    """`path`, or if it has glob signs a way to it that has none. That holds on this machine until the process ends."""
    found = files.is_local(path) and re.fullmatch(rf"(.*{GLOB_SIGN}[^/]*)(.*)", os.path.abspath(path), re.DOTALL)
    return _link_to(found[1]) + found[2] if found else path


@functools.cache
def _link_to(target: str) -> str:
    parent = "/tmp" if re.search(GLOB_SIGN, tempfile.gettempdir()) else None
    os.symlink(target, link := os.path.join(_kept.enter_context(temporary_folder(parent)), "link"))
    return link


@atexit.register
def remove_links() -> None:
    _link_to.cache_clear()
    _kept.close()
