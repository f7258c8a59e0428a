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

# The folder of claims. One that a killed push has left there only keeps its number from being used.
_CLAIMS = ".claims"
# Two pushes may both give way, so each waits a random time up to this before it tries again.
_MAX_BACKOFF_SECONDS = 0.5


def publish(draft: str, destination: str, last: int) -> int | None:
    """Moves the folder `draft` into `destination` as a version, and returns its number, which is above `last`.

    It returns None if another push got in the way. The draft then stays where it is.
    """
    if not files.is_local(destination):
        return _publish_in_bucket(draft, destination, last)
    target = os.path.join(destination, str(last + 1))
    try:
        os.rename(draft, target)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST) and files.walk(target):
            return None
        raise
    return last + 1


def _claimed_numbers(destination: str) -> list[int]:
    numbers = (name.partition("-")[0] for name in files.by_name(os.path.join(destination, _CLAIMS)))
    return [int(number) for number in numbers if number.isdecimal()]


def _publish_in_bucket(draft: str, destination: str, last: int) -> int | None:
    number = max([last, *_claimed_numbers(destination)]) + 1
    claim = os.path.join(destination, _CLAIMS, f"{number}-{uuid.uuid4().hex}")
    target = os.path.join(destination, str(number))
    try:
        files.write(claim, b"claimed")
        # In this order: whoever had the number before took its claim away only once its files were there.
        is_only_claim = _claimed_numbers(destination).count(number) == 1
        if is_only_claim and max(version_folders(destination), default=0) < number:
            _move_files(draft, target)
            return number
    finally:
        files.remove(claim)
    time.sleep(random.uniform(0, _MAX_BACKOFF_SECONDS))
    return None


def _move_files(draft: str, target: str) -> None:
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
