"""The hash of a data file: whole if it is small, and by ranges if it is large."""

import hashlib

import pytest

from rowmill.components.formats import upgrade
from rowmill.components.tables import digests
from support import write


@pytest.fixture(autouse=True)
def small_ranges(monkeypatch):
    monkeypatch.setattr(digests, "_MAX_WHOLE_BYTES", 10)
    monkeypatch.setattr(digests, "_RANGE_BYTES", 4)


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def test_a_small_file_has_its_sha256_and_a_large_one_that_of_its_ranges(tmp_path):
    contents = [b"", b"0123456789", b"0123456789a"]
    paths = [str(write(tmp_path / str(at), content)) for at, content in enumerate(contents)]
    of_ranges = sha256((sha256(b"0123") + sha256(b"4567") + sha256(b"89a")).encode()) + "-3"
    assert digests.digests(paths) == [sha256(b""), sha256(b"0123456789"), of_ranges]


def test_a_large_file_is_compared_in_the_way_that_its_record_was_made(tmp_path):
    path = str(write(tmp_path / "rows", b"0123456789a"))
    assert upgrade.digest_like(path, sha256(b"other"), digests.digests) == sha256(b"0123456789a")
    assert upgrade.digest_like(path, "other-3", digests.digests) == digests.digests([path])[0]
