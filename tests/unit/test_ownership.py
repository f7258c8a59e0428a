"""The one rule for what Rowmill may delete or replace."""

import hashlib
import os

import pytest

from rowmill.components.storage.ownership import FileProof, is_as_written, is_replaceable, lies_inside
from support import write

HASH = hashlib.sha256(b"made").hexdigest()


@pytest.mark.parametrize(
    ("proofs", "expected"),
    [
        ([], False),
        ([FileProof(sha256=HASH)], True),
        ([FileProof(sha256="other")], False),
        ([FileProof(sha256="other"), FileProof(sha256=HASH)], True),
        ([FileProof(size=4)], True),
        ([FileProof(size=5, sha256=HASH)], False),
        ([FileProof(size=4, sha256="not read", modified=7)], True),
        ([FileProof(size=4, sha256=HASH, modified=8)], True),
        ([FileProof(size=4, sha256="other", modified=8)], False),
    ],
)
def test_a_file_must_match_all_that_one_proof_records(tmp_path, proofs, expected):
    path = str(write(tmp_path / "file", "made"))
    os.utime(path, (7, 7))
    assert is_as_written(path, proofs) == expected
    assert is_replaceable(path, lambda _: proofs) == expected


def test_an_empty_or_absent_file_may_be_replaced_and_a_folder_may_not(tmp_path):
    empty = str(write(tmp_path / "empty", ""))
    assert is_replaceable(empty, lambda _: [])
    assert not is_as_written(empty, [])
    assert is_replaceable(str(tmp_path / "absent"), lambda _: [])
    assert not is_replaceable(str(tmp_path), lambda _: [FileProof()])


def test_what_a_link_leads_to_is_not_inside_a_folder(tmp_path):
    outside = write(tmp_path / "outside" / "file", "x")
    folder = write(tmp_path / "folder" / "file", "x").parent
    (folder / "link").symlink_to(outside.parent)
    assert lies_inside(str(folder), "file")
    assert not lies_inside(str(folder), "link/file")
