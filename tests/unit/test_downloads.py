"""Reading an object by ranges."""

import io
import random
import threading
import time
from types import SimpleNamespace

import pytest

from rowmill.components.storage import downloads
from rowmill.pipeline.store import liveness

CONTENT = random.Random(0).randbytes(20 << 20)


@pytest.fixture
def fetched():
    return []


@pytest.fixture
def opened(fetched):
    def fetch(start, end):
        fetched.append(end - start)
        return CONTENT[start:end]

    return lambda identity="a": io.BufferedReader(
        downloads.RangeReader(downloads.RemoteObject(identity, len(CONTENT), fetch))
    )


def test_seeking_back_after_each_block_fetches_no_byte_twice(opened, fetched):
    with opened() as file:
        for start in range(0, len(CONTENT), 999_000):
            assert file.seek(start) == start and file.read(1_000_000) == CONTENT[start : start + 1_000_000]
    assert sum(fetched) == len(CONTENT)


def test_a_glance_is_small_and_many_small_reads_make_few_requests(opened, fetched):
    with opened() as file:
        file.seek(-8, 2)
        assert file.read(100) == CONTENT[-8:] and fetched == [8]
        file.seek(0)
        assert b"".join(iter(lambda: file.read(4096), b"")) == CONTENT and len(fetched) < 50


@pytest.mark.parametrize(("free", "times"), [(1 << 30, 1), (16 << 20, 2.2), (0, 3)])
def test_what_is_kept_is_fetched_once_as_far_as_there_is_room(opened, fetched, monkeypatch, free, times):
    monkeypatch.setattr(downloads.shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    with downloads.caching_downloads():
        assert all(opened().read() == CONTENT for _ in range(3))
        assert sum(fetched) == pytest.approx(times * len(CONTENT))
        fetched.clear()
        assert opened("changed").read(10) == CONTENT[:10] and fetched


def test_a_heartbeat_outlasts_a_clouds_error(tmp_path, monkeypatch):
    beats, third = [], threading.Event()

    def replace(*_):
        beats.append(time.time())
        if len(beats) == 2:
            raise RuntimeError("503")
        if len(beats) == 3:
            third.set()

    monkeypatch.setattr(liveness, "write_atomically", replace)
    monkeypatch.setattr(liveness, "_RENEWAL_SECONDS", 0.001)
    with liveness.alive(str(tmp_path), patience=1):
        assert third.wait(30)
