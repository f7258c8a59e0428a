"""The cells of ids and names are in the TFRecords, and in no statistic or schema."""

import numpy as np
import pandas
import pytest

from rowmill.components.formats.statistics import read_statistics
from rowmill.components.schema_gen.step import infer_schema
from rowmill.pipeline import load_config
from rowmill.pipeline.commands.convert import convert_table
from rowmill.pipeline.commands.init.command import write_config
from rowmill.pipeline.report.artifacts import RunArtifacts
from rowmill.pipeline.store.record import Run
from steps import Steps
from support import write


def people(count):
    random = np.random.default_rng(0)
    return pandas.DataFrame({
        "email": [f"canary{number}@example.invalid" for number in range(count)],
        "member_no": 7_000_000 + 13 * np.arange(count),
        "agent": [f"canary agent {number % 3}" for number in range(count)],
        "city": random.choice(["Lima", "Oslo"], count),
        "y": random.normal(size=count),
    })  # fmt: skip


@pytest.mark.parametrize("count", [60, 1000])
def test_statistics_and_the_schema_have_only_counts_of_them(tmp_path, count):
    people(count).to_csv(tmp_path / "people.csv", index=False)
    steps = Steps.on(tmp_path, tmp_path / "people.csv", "features.exclude=[agent]", "split.train=0.8")
    infer_schema(steps.statistics(), ["train", "eval", "test"], steps.path("statistics"))
    stored = b"".join(path.read_bytes() for path in (tmp_path / "statistics").rglob("*") if path.is_file())
    assert b"canary" not in stored and b"Lima" in stored
    described = {
        one.path.step[0]: one for one in read_statistics(steps.path("statistics"), "train").datasets[0].features
    }
    assert "e+06" not in str(described["member_no"]) and "700" not in str(described["member_no"])
    assert described["email"].string_stats.unique == described["member_no"].num_stats.common_stats.num_non_missing > 0


def test_a_pinned_schema_lists_no_ids_of_groups(tmp_path):
    rows = people(400).assign(email=lambda rows: rows.email[rows.index // 10].values, y=np.arange(400) // 10 % 2)
    rows.assign(x=np.arange(400) / 7).drop(columns="agent").to_csv(tmp_path / "people.csv", index=False)
    config = load_config({"data": {"path": tmp_path / "people.csv", "label": "y"}})
    write_config(config, str(tmp_path / "rowmill.yaml"), str(tmp_path / "schema.pbtxt"))
    schema = (tmp_path / "schema.pbtxt").read_text()
    assert "canary" not in schema and "Lima" in schema


@pytest.mark.parametrize(("dropped", "text"), [([], "canary,2,3"), (["agent"], "")])
def test_the_report_shows_no_rejected_row_that_holds_a_dropped_column(tmp_path, dropped, text):
    path = write(tmp_path / "rows.csv", "agent,y\n" + "a,1\n" * 50 + "canary,2,3\n")
    config = load_config({"data": {"path": path, "drop": dropped, "max_bad_rows": 1}})
    convert_table(config, str(tmp_path / "out"))
    fields = {"config": config.stated, "paths": {"examples": str(tmp_path / "out")}, "rejected_rows": 1}
    (row,) = RunArtifacts(Run("1", "rows", **fields)).rejects(5)
    assert (row["line"], row["text"]) == ("52", text)
