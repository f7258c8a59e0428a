"""Tasks on a runner that `beam.args` names. The job server is Beam's Python one, so no Java is needed."""

import os
import subprocess
import threading

import pytest

import cluster
from rowmill.components.storage import files
from rowmill.components.storage.atomic import UnwantedFileError, atomic_writer, drafts_in
from rowmill.components.system.errors import ConfigError, MachineError
from rowmill.components.system.wording import counted
from rowmill.components.workers.tasks import Workers
from support import PENGUINS, rowmill, write

WHERE = "(__import__('os').getpid(), __import__('sys').modules['rowmill.components'].__file__)"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Its workers have an older Rowmill installed, which must not be used."""
    folder = tmp_path_factory.mktemp("pool")
    write(folder / "older" / "rowmill" / "components" / "__init__.py", "raise ImportError('too old')")
    with cluster.worker_pool(folder, [folder / "older"]) as started:
        yield started


def on(pool, scratch, work, tasks):
    return list(Workers(str(scratch), cluster.beam_args("embed", pool)).map("Trying", work, tasks, [1] * len(tasks)))


@pytest.mark.slow
@pytest.mark.ci
def test_workers_get_the_submitted_code(pool, tmp_path):
    imported = subprocess.run(
        [pool.python, "-c", "import rowmill.components"], env=pool.environment, capture_output=True
    )
    assert b"too old" in imported.stderr
    words, (process, source) = on(
        pool, tmp_path, eval, [f"__import__('{counted.__module__}', fromlist='x').counted(2, 'row')", WHERE]
    )
    assert words == "2 rows" and process != os.getpid() and source.startswith(pool.environment["TMPDIR"])


@pytest.mark.slow
@pytest.mark.ci
def test_a_worker_that_lacks_a_library_is_named(pool, tmp_path):
    with pytest.raises(MachineError, match=r"^A worker cannot run Rowmill: it lacks the module support\. Give"):
        on(pool, tmp_path, write, [1])


@pytest.mark.slow
@pytest.mark.ci
def test_a_worker_with_another_version_of_a_library_is_refused(pool, tmp_path):
    older = pool.python.parents[2] / "older" / "pyarrow-1.2.0.dist-info"
    write(older / "METADATA", "Name: pyarrow\nVersion: 1.2.0\n")
    try:
        with pytest.raises(MachineError, match=r"it has pyarrow 1\.2, and the submitting machine has \d+\.\d"):
            on(pool, tmp_path, abs, [1])
    finally:
        files.remove(str(older))


@pytest.mark.slow
def test_workers_that_do_not_share_the_disk_are_reported(pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # To the workers, a relative path is another place.
    with pytest.raises(MachineError, match="Beam's workers cannot see scratch"):
        on(pool, "scratch", abs, [1])


@pytest.mark.slow
def test_a_task_that_fails_by_chance_runs_again(pool, tmp_path):
    once = (
        f"import os\nif not os.path.exists({str(mark := tmp_path / 'tried')!r}): os.mkdir({str(mark)!r}); raise OSError"
    )
    assert on(pool, tmp_path, exec, [once]) == [None] and mark.exists()
    with pytest.raises(FileNotFoundError):
        on(pool, tmp_path, os.stat, [tmp_path / "never"])


def test_an_unknown_runner_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"^beam\.args: .*FlonkRunner"):
        Workers(str(tmp_path), ["--runner=FlonkRunner"]).map("Trying", abs, [1], [1])


@pytest.mark.slow
def test_a_job_server_that_is_down_is_reported(tmp_path):
    arguments = f"--runner=PortableRunner, '--job_endpoint=localhost:{cluster.free_port()}', --job_server_timeout=1"
    done = rowmill("convert", PENGUINS, tmp_path / "out", f"--set=beam.args=[{arguments}]", status=1)
    assert "the Beam job did not start" in done.stderr and not (tmp_path / "out").exists()


def test_a_draft_is_not_among_the_shards_and_a_late_one_is_dropped(tmp_path):
    shard, wanted = write(tmp_path / "Split-train" / "shard", "new"), threading.Event()
    with (
        drafts_in(str(tmp_path / "drafts"), wanted.is_set),
        pytest.raises(UnwantedFileError),
        atomic_writer(str(shard)) as file,
    ):
        file.write(b"stale")
        assert list(shard.parent.iterdir()) == [shard]
    assert files.walk(str(tmp_path)) == [str(shard)] and shard.read_text() == "new"


def test_a_stream_keeps_its_order_and_stays_just_ahead_of_its_reader():
    begun = []
    results = Workers("", ["--direct_num_workers=2"]).stream(
        "Trying", lambda at: begun.append(at) or at, range(50), [1] * 50
    )
    assert next(results) == 0 and len(begun) <= 4
    assert list(results) == list(range(1, 50))
