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
_link_folders = contextlib.ExitStack()


def glob_free_path(path: str) -> str:
    """`path`, or if it is local and has glob characters, a path to it through a link that has none.

    The link exists on this machine until the process ends.
    """
    if not files.is_local(path):
        return path
    match = re.fullmatch(rf"(.*{GLOB_SIGN}[^/]*)(.*)", os.path.abspath(path), re.DOTALL)
    if not match:
        return path
    start_with_globs, rest = match.groups()
    return _link_to(start_with_globs) + rest


@functools.cache
def _link_to(target: str) -> str:
    parent = tempfile.gettempdir()
    if re.search(GLOB_SIGN, parent):
        parent = "/tmp"
    link = os.path.join(_link_folders.enter_context(temporary_folder(parent)), "link")
    os.symlink(target, link)
    return link


@atexit.register
def remove_links() -> None:
    """Removes every link that `glob_free_path` has made."""
    _link_to.cache_clear()
    _link_folders.close()
