"""What a pushed version says of its run. More people may read that than the root."""

import json

from rowmill.pipeline import load_config
from rowmill.pipeline.commands.predict.command import read_options
from rowmill.pipeline.config.recorded import config_for_record
from rowmill.pipeline.store.pushed_runs import pushed_record
from rowmill.pipeline.store.record import Run


def run_of(path, query=None, **sections):
    inputs = [{"path": path, "split": "all", "bytes": 9, "sha256": "ab"}]
    return Run("r1", "a", config=config_for_record(load_config(sections)), inputs=inputs, query=query or {})


def test_a_databases_address_and_query_stay_in_the_root():
    data = {"database": "postgresql://private@private/shop", "query": "SELECT pgp_sym_decrypt(x, 'private') FROM t"}
    assert "private" not in json.dumps(pushed_record(run_of("/private/_result.parquet", {"rows": 3}, data=data)))


def test_without_a_query_it_holds_no_path_and_reads_cells_as_the_run_does():
    run = run_of(
        "s3://private/rows.csv",
        data={"path": "s3://private/rows.csv", "missing": ["?"], "rename": {"old": "new"}},
        split={"key": ["user"]},
        train={"start_from": "/private/weights.csv"},
        model={"function": "/private/net.py:build"},
        evaluate={"pinned_schema": "/private/schema.pbtxt", "weight": "size"},
    )
    record = pushed_record(run)
    assert "private" not in json.dumps(record)
    pushed = Run(**record)
    assert read_options(pushed) == read_options(run)
    assert (pushed.setting("split.key"), pushed.setting("evaluate.weight")) == (["user"], "size")
    assert [file["sha256"] for file in pushed.inputs] == ["ab"]


def test_a_query_over_files_goes_with_its_tables():
    data = {"tables": {"sales": "/data/sales.csv"}, "query": "SELECT * FROM sales"}
    run = run_of("/data/sales.csv", {"main": "sales"}, data=data)
    pushed = Run(**pushed_record(run))
    assert (pushed.config["data"], pushed.inputs) == (data, run.inputs)
