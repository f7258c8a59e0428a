"""Hive's partitions: folders named `key=value`, whose keys are columns of the files in them."""

import itertools
import re
from urllib.parse import unquote

from ...storage import files

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_of(path: str) -> dict[str, str]:
    """The keys and values of the unbroken run of such folders directly above a file. A null is empty."""
    folders = reversed(files.absolute(path).split("/")[:-1])
    run = list(itertools.takewhile(re.compile("[^=]+=[^=]*").fullmatch, folders))
    pairs = (folder.split("=") for folder in reversed(run))
    return {unquote(key): "" if value == _NULL else unquote(value) for key, value in pairs}
