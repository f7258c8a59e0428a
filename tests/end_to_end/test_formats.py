"""Training and predicting from each format."""

import json
import sqlite3
from pathlib import Path

import numpy as np
import pandas
import pyarrow.parquet as pq
import pytest
from typed import write_lines, write_parquet

from rowmill import pipeline
from support import convert, public_file, read_csv, rowmill_here, write_rows


@pytest.mark.slow
def test_adult_gives_one_weights_file_from_every_source(tmp_path):
    path = public_file("adult.data.gz")
    frame = pandas.read_csv(path, names=[f"col{at}" for at in range(15)], skipinitialspace=True)
    frame.to_parquet(tmp_path / "adult.parquet", row_group_size=5000)
    frame.to_json(tmp_path / "adult.jsonl", orient="records", lines=True)
    database = sqlite3.connect(tmp_path / "adult.db")
    frame.to_sql("adult", database, index=False)
    database.close()
    sources = [{"path": str(one)} for one in (path, tmp_path / "adult.parquet", tmp_path / "adult.jsonl")]
    sources.append({"database": f"sqlite:///{tmp_path / 'adult.db'}", "query": "SELECT * FROM adult"})
    settings = ["data.label=col14", "train.epochs=1", "model.hidden=[8]"]
    runs = [
        pipeline.run(pipeline.load_config({"data": data}, settings), tmp_path / f"root-{at}")
        for at, data in enumerate(sources)
    ]
    runs.append(pipeline.run(frame, label="col14", overrides=settings[1:], root=tmp_path / "root"))
    first, *others = (Path(run.paths["weights"]).read_bytes() for run in runs)
    assert [other == first for other in others] == [True] * 4


def test_a_model_of_a_csv_answers_every_format_alike_and_writes_parquet(messy, new_rows, tmp_path):
    frame = pandas.read_csv(new_rows[1], float_precision="round_trip").rename(columns={"Unnamed: 0": "id"})
    frame.to_json(tmp_path / "new.jsonl", orient="records", lines=True, double_precision=15)
    frame.assign(day=pandas.to_datetime(frame["day"])).to_parquet(tmp_path / "new.parquet")

    def predict(path, output, *flags):
        rowmill_here("predict", "latest", path, "-o", tmp_path / output, "--root", messy.root, *flags)
        return tmp_path / output

    expected = [float(row["prediction"]) for row in read_csv(predict(new_rows[1], "out.csv"))]
    for name in ("new.jsonl", "new.parquet"):
        found = pq.read_table(predict(tmp_path / name, "out.parquet", "--keep", "id")).to_pydict()
        assert found == {"id": list(range(40)), "prediction": pytest.approx(expected, rel=1e-6)}


@pytest.mark.slow
def test_a_model_of_stored_lists_answers_every_format_alike(tmp_path):
    random, rows = np.random.default_rng(0), []
    for at in range(300):
        tags, sizes = random.choice(list("abcde"), at % 4).tolist(), random.integers(9, size=1 + at % 3).tolist()
        place = None if at % 10 == 9 else random.normal(size=3).round(3).tolist()
        rows.append({"tags": tags, "sizes": sizes, "place": place, "user.age": 20 + at % 50, "y": len(tags) + 0.5})
    path = write_parquet(tmp_path / "rows.parquet", {name: [row[name] for row in rows] for name in rows[0]})
    config = {"data": {"path": str(path), "label": "y"}, "model": {"hidden": [8]}, "train": {"epochs": 1}}
    pipeline.run(config, tmp_path / "root", "Trainer")
    cells = ([None if value is None else json.dumps(value) for value in row.values()] for row in rows)
    convert(path, tmp_path / "records")
    answers = []
    others = write_lines(tmp_path / "lines", rows), write_rows(tmp_path / "cells", [list(rows[0]), *cells])
    for given in (path, *others, "records"):
        rowmill_here("predict", "latest", given, "-o", "out.csv", "--root", "root", cwd=tmp_path)
        answers.append([float(row["prediction"]) for row in read_csv(tmp_path / "out.csv")])
    assert len(set(answers[0])) > 250 and answers[1:] == [pytest.approx(answers[0], abs=1e-5)] * 3
