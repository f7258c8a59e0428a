"""A window through the whole graph: what is converted again, and what the commands know of its spans."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from rowmill import pipeline
from rowmill.components.storage import files
from rowmill.pipeline.running import known_hashes
from rowmill.pipeline.store.root import Store, string_property
from support import cached, read_records, rowmill_here, write_rows

QUICK = {"model": {"hidden": [4]}, "train": {"epochs": 1}, "evaluate": {"gates": "warn"}}


def write_day(folder, day, seed=0, step=1):
    """With a `step` of 0.5, x holds floats."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng([day, seed])
    rows = [[f"2026-03-{day:02d}", x * step, 2 * x + random.normal()] for x in random.integers(100, size=200).tolist()]
    return write_rows(folder / f"2026-03-{day:02d}.csv", [["day", "x", "y"], *rows])


def config_of(folder, **data):
    return {"name": "daily", "data": {"path": folder, "label": "y", "window": 3, **data}, **QUICK}


def converted(run):
    return [span["name"][-2:] for span in run.spans if not span["cached"]]


def spans_in(root, kind="Examples"):
    live = (one for one in Store(root).client.get_artifacts_by_type(kind) if one.state == one.LIVE)
    return [one for one in live if string_property(one, "span_name")]


def command(root, *arguments, status=0):
    return json.loads(rowmill_here(*arguments, "--root", root, "--json", status=status).stdout)


@pytest.fixture
def days(tmp_path):
    for day in (1, 2, 3):
        write_day(tmp_path / "days", day)
    return tmp_path / "days"


def test_only_a_new_or_corrected_span_is_converted_and_described(days, tmp_path):
    def run(folder=days, **data):
        return pipeline.run(config_of(folder, **data), tmp_path / "root", "StatisticsGen")

    first = run()
    assert [(span["name"], span["rows"]) for span in first.spans] == [(f"2026-03-0{day}", 200) for day in (1, 2, 3)]
    assert converted(first) == ["01", "02", "03"] and sum(first.rows.values()) == 600
    again = run()
    assert converted(again) == [] and cached(again) == ["ExampleGen", "StatisticsGen"]
    write_day(days, 4, step=0.5)
    assert converted(run()) == ["04"]
    write_day(days, 3, seed=1)
    assert converted(run()) == ["03"]
    assert converted(run(shutil.copytree(days, tmp_path / "moved"), until="2026-03-03")) == []
    assert len(spans_in(tmp_path / "root")) == len(spans_in(tmp_path / "root", "ExampleStatistics")) == 5

    (days / "2026-03-04.csv").rename(days / "2026-03-05.csv")
    assert converted(renamed := run()) == [] and "The window has no span for 2026-03-04." in renamed.warnings
    *_, newest = spans = spans_in(tmp_path / "root")
    assert [one.properties["span"].int_value - 20512 for one in spans] == [1, 2, 3, 4, 3, 5]  # Days since 1970.
    assert len(read_records(Path(newest.uri).glob("Split-*/*"))) == 200

    next(Path(newest.uri).glob("Split-train/*")).write_bytes(b"")  # The window's shard may be the same file.
    assert converted(run(window=1)) == ["05"]


def test_an_unchanged_file_is_not_read_again_and_an_edit_that_hides_is_seen(days, tmp_path, monkeypatch):
    def run():
        read.clear()
        return pipeline.run(config_of(days), tmp_path / "root", "ExampleGen")

    read, hash_of = [], files.sha256
    monkeypatch.setattr(known_hashes, "_MIN_AGE_SECONDS", 0)
    monkeypatch.setattr(files, "sha256", lambda path, *rest: read.append(Path(path)) or hash_of(path, *rest))
    run()
    new = write_day(days, 4)
    assert converted(run()) == ["04"] and [path for path in read if path.parent == days] == [new]
    before = new.stat()
    new.write_bytes(new.read_bytes().replace(b"1", b"2"))
    os.utime(new, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert converted(run()) == ["04"]


@pytest.mark.slow
@pytest.mark.ci
def test_reused_spans_give_a_fresh_roots_weights_and_every_command_knows_them(days, tmp_path):
    root, split = tmp_path / "root", {"split": {"time": "day", "test_last": "1d", "eval_last": "1d"}}
    write_day(days, 1, step=0.5)  # While it is in the window, the other days' integers are floats.
    first = pipeline.run(config_of(days) | split, root)
    write_day(days, 4)
    second, fresh = (pipeline.run(config_of(days) | split, place) for place in (root, tmp_path / "fresh"))
    assert (converted(second), converted(fresh)) == (["04"], ["02", "03", "04"])
    assert Path(second.paths["weights"]).read_bytes() == Path(fresh.paths["weights"]).read_bytes()
    assert second.hashes["examples"] == fresh.hashes["examples"]

    spans = command(root, "diff", first.run_id, second.run_id)["data"]["spans"]
    assert spans == {"removed": ["2026-03-01"], "added": ["2026-03-04"], "changed": []}
    traced = command(root, "lineage", second.paths["weights"])
    nodes = {node["label"]: (name, node["remark"]) for name, node in traced["nodes"].items() if "span" in node["label"]}
    assert {label[-2:]: remark for label, (_, remark) in nodes.items()} == {
        **dict.fromkeys(["02", "03"], f"from run {first.run_id}"),
        "04": "",
    }
    (source,) = (source for source, target in traced["edges"] if target == nodes["span 2026-03-04"][0])
    assert traced["nodes"][source]["path"] == str(days / "2026-03-04.csv")

    write_day(days, 5)
    assert command(root, "reproduce", first.run_id)["identical"]
    for number, path in enumerate(sorted(days.iterdir())):
        (tmp_path / "heap").mkdir(exist_ok=True)
        shutil.move(path, tmp_path / "heap" / f"x{9 - number}.csv")
    assert command(root, "reproduce", second.run_id, "--data", tmp_path / "heap")["identical"]


def test_gc_keeps_the_spans_of_the_kept_runs(days, tmp_path):
    root = tmp_path / "root"
    old = pipeline.run(config_of(days), root, "StatisticsGen")
    write_day(days, 4)
    pipeline.run(config_of(days), root, "StatisticsGen")

    def on_disk():
        found = (path.stat() for path in (root / "daily").rglob("*") if path.is_file() and "runs" not in path.parts)
        return sum({one.st_ino: one.st_size for one in found}.values())

    before, freed = on_disk(), command(root, "gc", "--keep=1")
    assert freed["runs"] == [old.run_id] and freed["bytes"] == before - on_disk()
    for kind in ("Examples", "ExampleStatistics"):
        assert [string_property(one, "span_name")[-2:] for one in spans_in(root, kind)] == ["02", "03", "04"]
    write_day(days, 5)
    assert converted(pipeline.run(config_of(days), root, "ExampleGen")) == ["05"]


def test_the_spans_before_a_faulty_one_stay_converted(days, tmp_path):
    whole = (last := days / "2026-03-03.csv").read_text()
    last.write_text(whole + "1,2\n")
    with pytest.raises(pipeline.RowmillError, match=r"2026-03-03.csv, line 202"):
        pipeline.run(config_of(days), tmp_path / "root", "ExampleGen")
    assert len(list((tmp_path / "root" / "daily" / "ExampleGen" / "span").iterdir())) == 2
    last.write_text(whole)
    assert converted(pipeline.run(config_of(days), tmp_path / "root", "ExampleGen")) == ["03"]


@pytest.mark.slow
def test_a_stock_runner_runs_a_window_and_stock_components_read_it_and_one_span(days, tmp_path):
    import tensorflow_data_validation as tfdv
    from tfx import v1 as tfx

    from rowmill import components

    root = tmp_path / "root"
    pipeline.run(config_of(days), root, "ExampleGen")
    wanted = tfx.proto.RangeConfig(static_range=tfx.proto.StaticRange(start_span_number=20514, end_span_number=20514))
    resolver = tfx.dsl.Resolver(
        tfx.dsl.experimental.SpanRangeStrategy,
        {"range_config": wanted},
        examples=tfx.dsl.Channel(tfx.types.standard_artifacts.Examples),
    )
    window = components.ExampleGen({"path": str(days), "window": 2}).with_id("Window")
    sources = {"OfSpan": resolver.outputs["examples"], "OfWindow": window.outputs["examples"]}
    steps = [tfx.components.StatisticsGen(examples).with_id(name) for name, examples in sources.items()]
    store, beam_args = Store(root).connection_config(), ["--runner=FnApiRunner", "--sdk_container_image=unused"]
    graph = tfx.dsl.Pipeline(
        "daily", str(tmp_path / "stock"), store, [resolver, *steps, window], beam_pipeline_args=beam_args
    )
    tfx.orchestration.LocalDagRunner().run(graph)
    for name, rows in (("OfSpan", 200), ("OfWindow", 400)):
        found = (tfdv.load_stats_binary(str(path)) for path in tmp_path.glob(f"stock/{name}/statistics/*/*/*.pb"))
        assert sum(one.datasets[0].num_examples for one in found) == rows
