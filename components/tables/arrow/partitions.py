"""Hive's partitions: folders named `key=value`, whose keys are columns of the files in them."""

import itertools
import re
from urllib.parse import unquote

from ...storage import files

_PARTITION_FOLDER = re.compile("[^=]+=[^=]*")
# What Hive writes for a null value.
_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_of(path: str) -> dict[str, str]:
    """The keys and values of the unbroken run of such folders directly above a file, from the top. A null is empty."""
    folders_upwards = reversed(files.absolute(path).split("/")[:-1])
    partition_folders = list(itertools.takewhile(_PARTITION_FOLDER.fullmatch, folders_upwards))
    partition = {}
    for folder in reversed(partition_folders):
        key, value = folder.split("=")
        if value == _NULL:
            value = ""
        partition[unquote(key)] = unquote(value)
    return partition
