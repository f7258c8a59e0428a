"""Outputs are no more readable than the data that they were made from."""

import os
import sqlite3
import stat

import pytest

from rowmill.components.storage import permissions
from rowmill.pipeline import load_config
from rowmill.pipeline.running.start import start_run
from rowmill.pipeline.store import python_inputs
from rowmill.pipeline.store.root import Store
from support import convert, refusal, write


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def table(path, file_mode, text="x,y\n1,2\n3,4\n"):
    write(path, text).chmod(file_mode)
    return str(path)


def restricted(tmp_path, *data):
    """The modes that a folder and a file get."""
    output = write(tmp_path / "out" / "file", "")
    for path in (output, output.parent):
        permissions.restrict(str(path), data)
    return mode(output.parent), mode(output)


@pytest.mark.parametrize(
    ("file_mode", "folder_mode", "wanted"),
    [
        (0o644, 0o755, (0o755, 0o644)),
        (0o444, 0o711, (0o755, 0o644)),
        (0o600, 0o755, (0o700, 0o600)),
        (0o640, 0o755, (0o750, 0o640)),
        (0o644, 0o700, (0o700, 0o600)),
        (0o644, 0o750, (0o750, 0o640)),
        (0o604, 0o755, (0o700, 0o600)),
    ],
)
def test_the_data_and_the_folders_above_it_decide(tmp_path, file_mode, folder_mode, wanted):
    data = table(tmp_path / "a" / "b" / "data.csv", file_mode)
    (tmp_path / "a").chmod(folder_mode)
    (tmp_path / "link.csv").symlink_to(data)
    assert restricted(tmp_path, str(tmp_path / "link.csv")) == wanted


def test_the_most_closed_file_decides(tmp_path):
    data = [table(tmp_path / f"{file_mode}.csv", file_mode) for file_mode in (0o644, 0o600, 0o640)]
    assert restricted(tmp_path, *data) == (0o700, 0o600)


def test_the_datas_group_does_not_open_an_output_to_another_group(tmp_path):
    groups = [group for group in (os.getgroups() if os.geteuid() else [1]) if group != os.getegid()]
    if not groups:
        pytest.skip("This user has one group")
    os.chown(data := table(tmp_path / "data.csv", 0o640), -1, groups[0])
    assert restricted(tmp_path, data) == (0o700, 0o600)


@pytest.mark.parametrize("data", ["s3://bucket/data.csv", permissions.NO_FILE])
def test_data_with_no_mode_is_its_owners_alone(tmp_path, data):
    assert restricted(tmp_path, data) == (0o700, 0o600)


def start_run_on(root, name="n", export=None, **data):
    config = load_config({"name": name, "data": {"label": "y", **data}, "export": {"path": export and str(export)}})
    start_run(config, Store(root))


@pytest.mark.parametrize(("file_mode", "wanted"), [(0o600, 0o700), (0o640, 0o750), (0o644, 0o755)])
def test_a_new_root_and_serving_folder_are_as_closed_as_the_data(tmp_path, file_mode, wanted):
    start_run_on(tmp_path / "root", export=tmp_path / "models", path=table(tmp_path / "data.csv", file_mode))
    (tmp_path / "models").mkdir(exist_ok=True)  # As Pusher does.
    assert mode(tmp_path / "root") == mode(tmp_path / "models") == wanted


def test_in_an_open_root_private_data_closes_its_name_and_the_store(tmp_path):
    root, models = tmp_path / "root", tmp_path / "models"
    start_run_on(root, path=table(tmp_path / "open.csv", 0o644))
    for folder in (root / "n", root / "other", models):
        folder.mkdir()
    assert mode(root / "metadata.sqlite") == 0o644
    start_run_on(root, export=models, path=table(tmp_path / "private.csv", 0o600))
    assert (mode(root / "n"), mode(root / "metadata.sqlite")) == (0o700, 0o600)
    assert mode(root) == mode(root / "other") == mode(models) == 0o755


def test_each_table_of_a_query_counts_and_so_does_its_database(tmp_path):
    tables = {"a": table(tmp_path / "a.csv", 0o644), "b": table(tmp_path / "b.csv", 0o600)}
    start_run_on(tmp_path / "joined", query="SELECT * FROM a JOIN b USING (x)", tables=tables)
    sqlite3.connect(tmp_path / "rows.db").close()
    (tmp_path / "rows.db").chmod(0o640)
    start_run_on(tmp_path / "queried", query="SELECT 1", database=f"sqlite:///{tmp_path}/rows.db")
    assert (mode(tmp_path / "joined"), mode(tmp_path / "queried")) == (0o700, 0o750)


def test_a_frame_is_its_owners_alone(tmp_path):
    path = python_inputs.store_input(lambda file: file.write(b"rows"), ".parquet", "n", Store(tmp_path / "root"))
    assert (mode(tmp_path / "root"), mode(path)) == (0o700, 0o600)


def test_a_conversion_is_as_closed_as_its_data(tmp_path):
    data = table(tmp_path / "data.csv", 0o600)
    (tmp_path / "old").mkdir()
    for name, wanted in (("new", 0o700), ("old", 0o755)):
        convert(data, tmp_path / name)
        assert mode(tmp_path / name) == wanted
        assert {mode(path) for path in (tmp_path / name).rglob("*") if path.is_file()} == {0o600}
    refusal(convert, table(tmp_path / "bad.csv", 0o600, "x,y\n1,2\n3,4\n5,6,7\n"), tmp_path / "failed")
    assert not (tmp_path / "failed").exists()
