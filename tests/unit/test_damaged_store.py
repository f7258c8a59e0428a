"""A damaged store is named as such, and the remedy that the message gives works."""

import contextlib
import os
import re
import sqlite3
import subprocess
from pathlib import Path
from unittest import mock

import pytest

from rowmill import pipeline
from rowmill.pipeline.running.start import start_run
from rowmill.pipeline.store.damage import naming_damage
from rowmill.pipeline.store.root import Store
from rowmill.pipeline.store.runs import save_run, stored_summaries
from support import rowmill_here

PAGE = 4096


def add_run(root, *settings):
    config = pipeline.load_config({"name": "a"}, settings)
    store = Store(root, config.metadata)
    run = start_run(config, store, status="succeeded").run
    os.makedirs(run.folder)
    save_run(run, store)
    return store


def another_database(content):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE mine (x)")
        return database.serialize()


def zero_in_table(content):
    """The table's page comes before that of its index, which has a copy of the value."""
    start = content.index(b'rowmill_summary{"version"')
    return content[: start + 30] + bytes(20) + content[start + 50 :]


DAMAGES = {
    "emptied": lambda content: b"",
    "one byte left": lambda content: content[:1],
    "halved": lambda content: content[: len(content) // 2],
    "not a database": lambda content: b"island,species\n" * 1000,
    "header zeroed": lambda content: bytes(100) + content[100:],
    "a page zeroed": lambda content: content[: 5 * PAGE] + bytes(PAGE) + content[6 * PAGE :],
    "pages overwritten": lambda content: content[:PAGE] + b"\xa7" * (len(content) - PAGE),
    "a record zeroed": lambda content: content.replace(b'"status": "succeeded"', bytes(21)),
    "a record zeroed, but not its index": zero_in_table,
    "a record overwritten": lambda content: content.replace(b'"status": "succeeded"', b"\xff" * 21),
}
if hasattr(sqlite3.Connection, "serialize"):
    DAMAGES["another database"] = another_database


def follow_remedy(message):
    subprocess.run(re.search("`(mv .*)`", message)[1], shell=True, check=True)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_store_is_named_and_left_as_it_is(tmp_path, damage):
    root = tmp_path / "my root?"
    file = Path(add_run(root).file)
    damaged = DAMAGES[damage](file.read_bytes())
    file.write_bytes(damaged)
    for command in ("runs", "gc", "rollback"):
        said = rowmill_here(command, "--root", root, status=1).stderr
        assert f"The store {file} is damaged" in said and "bug" not in said and "SELECT" not in said
    with pytest.raises(pipeline.RowmillError, match="is damaged") as caught:
        pipeline.read_weights("latest", root)
    assert file.read_bytes() == damaged
    follow_remedy(str(caught.value))
    assert len(stored_summaries(add_run(root))) == 1


def test_the_remedy_holds_for_a_store_outside_the_root(tmp_path):
    setting = f"metadata.path={tmp_path}/shared.sqlite"
    os.truncate(add_run(tmp_path / "root", setting).file, PAGE)
    with pytest.raises(pipeline.RowmillError, match=r"shared\.sqlite is damaged") as caught:
        add_run(tmp_path / "root", setting)
    follow_remedy(str(caught.value))
    assert len(stored_summaries(add_run(tmp_path / "root", setting))) == 1


def test_an_error_of_a_later_call_is_not_blamed_on_a_store_that_it_did_not_open(tmp_path):
    os.truncate(add_run(tmp_path).file, PAGE)
    with pytest.raises(pipeline.RowmillError, match="is damaged"):
        pipeline.read_weights("latest", tmp_path)
    with pytest.raises(FileNotFoundError), naming_damage():
        (tmp_path / "absent").read_text()


def test_a_store_that_others_are_creating_is_tried_again(tmp_path, monkeypatch):
    store = Store(add_run(tmp_path).root)
    busy = RuntimeError("Concurrent writes aborted after max number of retries.")
    monkeypatch.setattr("ml_metadata.MetadataStore", mock.Mock(side_effect=[busy, Store(tmp_path).client]))
    assert len(stored_summaries(store)) == 1


def test_an_empty_file_in_a_new_root_is_a_store_that_is_being_made(tmp_path):
    (tmp_path / "metadata.sqlite").touch()
    assert len(stored_summaries(add_run(tmp_path))) == 1
