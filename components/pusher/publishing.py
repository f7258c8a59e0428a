"""Gives a finished draft the next version's number, which no other push can take as well.

On a disk a rename does that. A bucket cannot rename a folder, and Beam cannot create a file only if it is absent.
There a push writes a claim under a name of its own, and then lists the claims. A listing shows every finished write, so
of two that claim one number at least one sees the other, and gives way. That needs no store, and so also holds between
roots that share nothing but the folder.
"""

import errno
import os
import random
import time
import uuid

from ..formats.pushed import SAVED_MODEL_FILE, PushMarker, version_folders
from ..storage import files

_CLAIMS = ".claims"  # One that a killed push has left only keeps its number from being used.


def publish(draft: str, destination: str, last: int) -> int | None:
    """Returns the version's number, which is above `last`. None if another push got in the way; the draft stays."""
    if not files.is_local(destination):
        return _in_bucket(draft, destination, last)
    try:
        os.rename(draft, target := os.path.join(destination, str(last + 1)))
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST) and files.walk(target):
            return None
        raise
    return last + 1


def _claimed(destination: str) -> list[int]:
    numbers = (name.partition("-")[0] for name in files.by_name(os.path.join(destination, _CLAIMS)))
    return [int(number) for number in numbers if number.isdecimal()]


def _in_bucket(draft: str, destination: str, last: int) -> int | None:
    number = max([last, *_claimed(destination)]) + 1
    claim = os.path.join(destination, _CLAIMS, f"{number}-{uuid.uuid4().hex}")
    target = os.path.join(destination, str(number))
    try:
        files.write(claim, b"claimed")
        # In this order: whoever had the number before took its claim away only once its files were there.
        if _claimed(destination).count(number) == 1 and max(version_folders(destination), default=0) < number:
            _move(draft, target)
            return number
    finally:
        files.remove(claim)
    time.sleep(random.random() / 2)  # Both may have given way.
    return None


def _move(draft: str, target: str) -> None:
    """TF Serving tries a folder as soon as it appears, so it is filled by quick renames, and the graph is last."""

    def move(name: str) -> None:
        files.rename(os.path.join(draft, name), os.path.join(target, name))

    others = [name for name in files.by_name(draft) if name not in (PushMarker.FILE, SAVED_MODEL_FILE)]
    try:
        move(PushMarker.FILE)
        list(files.parallel_map(move, others, target))
        move(SAVED_MODEL_FILE)
    except BaseException:
        files.remove(os.path.join(target, SAVED_MODEL_FILE))
        files.remove(target)
        raise
