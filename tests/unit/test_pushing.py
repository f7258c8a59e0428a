"""Copying a model into the folder of numbered versions."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from rowmill.components.pusher.step import push
from support import write

FILES = {"saved_model.pb": "graph", "variables/variables.index": "index"}


@pytest.fixture
def pushed(tmp_path):
    for name, text in FILES.items():
        write(tmp_path / "model" / name, text)
    return lambda model_hash: push(str(tmp_path / "model"), model_hash, str(tmp_path / "serving"))


def test_each_model_is_pushed_once_under_the_next_number(pushed, tmp_path):
    assert list(map(pushed, "abab")) == [(1, True), (2, True), (1, False), (2, False)]
    assert sorted(os.listdir(tmp_path / "serving")) == ["1", "2"]
    assert {name: (tmp_path / "serving" / "2" / name).read_text() for name in FILES} == FILES


def test_versions_that_others_have_put_there_are_kept_and_counted(pushed, tmp_path):
    theirs = [write(tmp_path / "serving" / name / "saved_model.pb", "theirs") for name in ("9", "10", "old")]
    assert pushed("a") == (11, True) and [path.read_text() for path in theirs] == ["theirs"] * 3


@pytest.mark.parametrize("damaged", [*FILES, "assets.extra/pushed.json"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: write(path, "")], ids=["removed", "emptied"])
def test_a_damaged_copy_does_not_count_as_pushed(pushed, tmp_path, damaged, damage):
    pushed("a")
    damage(tmp_path / "serving" / "1" / damaged)
    assert pushed("a") == (2, True)


def test_models_that_are_pushed_at_once_get_a_number_each(pushed):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(pushed, "abcd"))
    assert sorted(found) == [(number, True) for number in (1, 2, 3, 4)]
    assert list(map(pushed, "abcd")) == [(number, False) for number, _ in found]
