"""Stores the proof that Rowmill wrote a file of predictions: its hash, which is kept outside it.

A CSV has no room for a hash, and a mark inside a Parquet file survives an edit with pyarrow. So the hash is in an
extended attribute, or in a hidden file beside the output where the file system has none, as in a bucket.
"""

import contextlib
import os
import re

from ....components.storage import files
from ....components.storage.atomic import write_atomically
from ....components.storage.ownership import FileProof

_ATTRIBUTE = "user.rowmill.sha256"
_RECEIPT = re.compile(rb"[0-9a-f]{64}\n")
_RECEIPT_BYTES = 65  # A SHA-256 in hexadecimal, and a line end.


def publish(draft: str, path: str) -> None:
    """Moves a finished file to `path`, and records its hash."""
    digest = files.sha256(draft)
    has_attribute = _set_attribute(draft, digest)
    files.rename(draft, path)
    if has_attribute:
        return
    receipt = _receipt_path(path)
    if files.exists(receipt) and not _hash_in_receipt(path):  # A file of the user's has that name.
        return
    with contextlib.suppress(OSError):  # Its name may be too long. Without it, the next replacement needs --force.
        write_atomically(receipt, f"{digest}\n".encode())


def read_proofs(path: str) -> list[FileProof]:
    """The hashes that `publish` has recorded for the file at `path`."""
    digests = {_hash_in_attribute(path), _hash_in_receipt(path)}
    return [FileProof(sha256=digest) for digest in digests if digest]


def _set_attribute(path: str, digest: str) -> bool:
    """Stores the hash as an extended attribute. Returns False if the file system has none."""
    if not files.is_local(path) or not hasattr(os, "setxattr"):
        return False
    try:
        os.setxattr(path, _ATTRIBUTE, digest.encode())
    except OSError:
        return False
    return True


def _hash_in_attribute(path: str) -> str | None:
    if not files.is_local(path) or not hasattr(os, "getxattr"):
        return None
    try:
        return os.getxattr(path, _ATTRIBUTE).decode(errors="replace")
    except OSError:
        return None


def _hash_in_receipt(path: str) -> str | None:
    receipt = _receipt_path(path)
    if not files.is_file(receipt) or files.size(receipt) != _RECEIPT_BYTES:
        return None
    content = files.read(receipt)
    if not _RECEIPT.fullmatch(content):
        return None
    return content.decode().strip()


def _receipt_path(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}.rowmill")
