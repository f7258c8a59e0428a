"""Gives a finished draft the next version's number, which no other push can take as well.

On a disk a rename does that. A bucket cannot rename a folder, and Beam cannot create a file only if it is absent.
There a push writes a claim under a name of its own, and then lists the claims. A listing shows every finished write, so
of two that claim one number at least one sees the other, and gives way. That needs no store, and so also holds between
roots that share nothing but the folder.

TF Serving tries the highest folder from its first object on, and a model needs several, so no order of writes hides a
killed push. A claim therefore names its draft, which stays until the version is whole. Anybody can then finish the
push, and need not know that it is dead: two that do it at once write the same bytes. Once TF Serving has given up on
a number it never tries that again, so by then the version is taken back, and its claim keeps the number from reuse.
"""

import contextlib
import errno
import os
import random
import time

from ..formats.pushed import SAVED_MODEL_FILE, PushedVersion, PushMarker, version_folders
from ..storage import files

_CLAIMS = ".claims"  # Holds an object `NUMBER/DRAFT` for each push that is going on, or was killed.
# Two pushes may both give way, so each waits a random time up to this before it tries again.
_MAX_BACKOFF_SECONDS = 0.5
# Until then a version is worth finishing. TF Serving tries a failed load five more times, a minute apart.
_RETRIED_SECONDS = 240


def publish(draft: str, destination: str, last: int) -> int | None:
    """Makes the folder `draft`, in `destination`, a version. Returns its number, which is above `last`.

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


def finish_killed_pushes(destination: str) -> None:
    """Completes or deletes each version in a bucket that a push has begun to fill. On a disk there can be none."""
    if files.is_local(destination):
        return
    for number, draft in _claims(destination):
        version = PushedVersion.at(os.path.join(destination, str(number)))
        if not version.mark or version.mark != PushedVersion.at(draft).mark:
            continue  # The marker is copied first, so this push has not begun, or has lost the number.
        with contextlib.suppress(FileNotFoundError):  # Its owner has given up meanwhile.
            if time.time() - files.modified(os.path.join(version.folder, PushMarker.FILE)) > _RETRIED_SECONDS:
                files.remove(os.path.join(draft, SAVED_MODEL_FILE))  # An owner that has only stalled now fails.
            elif not version.is_whole():
                _fill(version.folder, draft)
        if version.is_whole():
            files.remove(draft)
            files.remove(_claim_path(number, draft))
        else:
            version.delete()
            files.remove(draft)


def _claim_path(number: int, draft: str) -> str:
    destination, name = os.path.split(draft)
    return os.path.join(destination, _CLAIMS, str(number), name)


def _claims(destination: str) -> list[tuple[int, str]]:
    """Each claim's number and draft."""
    names = [name.partition("/") for name in files.by_name(os.path.join(destination, _CLAIMS))]
    return [(int(number), os.path.join(destination, draft)) for number, _, draft in names if number.isdecimal()]


def _publish_in_bucket(draft: str, destination: str, last: int) -> int | None:
    number = max([last, *(claimed for claimed, _ in _claims(destination))]) + 1
    target = os.path.join(destination, str(number))
    try:
        files.write(_claim_path(number, draft), b"claimed")
        # In this order: whoever had the number before took its claim away only once its files were there.
        is_only_claim = [claimed for claimed, _ in _claims(destination)].count(number) == 1
        if is_only_claim and max(version_folders(destination), default=0) < number:
            try:
                _fill(target, draft)
            except BaseException:
                PushedVersion.at(target).delete()
                raise
            return number
    finally:
        files.remove(_claim_path(number, draft))
    time.sleep(random.uniform(0, _MAX_BACKOFF_SECONDS))
    return None


def _fill(target: str, draft: str) -> None:
    """Copies within the bucket, which is quick. The graph is last, as no server loads a version without it."""

    def copy(name: str) -> None:
        files.copy(os.path.join(draft, name), os.path.join(target, name))

    others = [name for name in files.by_name(draft) if name not in (PushMarker.FILE, SAVED_MODEL_FILE)]
    try:
        copy(PushMarker.FILE)
        list(files.parallel_map(copy, others, target))
        copy(SAVED_MODEL_FILE)
    except FileNotFoundError:  # Somebody else may have finished the push, and removed the draft.
        if not PushedVersion.at(target).is_whole():
            raise
