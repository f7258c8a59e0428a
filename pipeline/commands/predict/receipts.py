"""Proves that a file of predictions is as Rowmill wrote it, by a hash that is kept outside it.

A CSV has no room for a hash, and a mark inside a Parquet file survives an edit with pyarrow. So the hash is in an
extended attribute, or in a hidden file beside the output where the file system has none, as in a bucket.
"""

import contextlib
import os
import re

from ....components.storage import files
from ....components.storage.atomic import write_atomically

_ATTRIBUTE = "user.rowmill.sha256"
_RECEIPT = re.compile(rb"[0-9a-f]{64}\n")
_RECEIPT_BYTES = 65


def publish(draft: str, path: str) -> None:
    """Moves a finished file to `path`, and records its hash."""
    digest = files.sha256(draft)
    has_attribute = _set_attribute(draft, digest)
    files.rename(draft, path)
    receipt = _receipt_path(path)
    if has_attribute or (files.exists(receipt) and not _receipt_digest(path)):  # That name is another file's.
        return
    with contextlib.suppress(OSError):  # Its name may be too long. Without it, the next replacement needs --force.
        write_atomically(receipt, f"{digest}\n".encode())


def is_unchanged_output(path: str) -> bool:
    """Whether the file has the very bytes that `publish` put there."""
    recorded = {_attribute(path), _receipt_digest(path)} - {""}
    return bool(recorded) and files.sha256(path) in recorded


def _set_attribute(path: str, digest: str) -> bool:
    """Returns whether the file system took it."""
    if not files.is_local(path) or not hasattr(os, "setxattr"):
        return False
    try:
        os.setxattr(path, _ATTRIBUTE, digest.encode())
    except OSError:
        return False
    return True


def _attribute(path: str) -> str:
    if not files.is_local(path) or not hasattr(os, "getxattr"):
        return ""
    try:
        return os.getxattr(path, _ATTRIBUTE).decode(errors="replace")
    except OSError:
        return ""


def _receipt_path(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}.rowmill")


def _receipt_digest(path: str) -> str:
    receipt = _receipt_path(path)
    if not files.is_file(receipt) or files.size(receipt) != _RECEIPT_BYTES:
        return ""
    content = files.read(receipt)
    return content.decode().strip() if _RECEIPT.fullmatch(content) else ""
