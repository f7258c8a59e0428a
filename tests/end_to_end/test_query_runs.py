"""Runs whose data is a query: the cache, the record, reproduction, and predicting from a new main table."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pandas
import pytest
import yaml

import bucket
from rowmill import pipeline
from rowmill.pipeline.commands.convert import convert_table
from support import cached, public_file, read_csv, rowmill_here, write

CONFIG = """
data:
  tables: {sales: in/sales, stores: in/stores.csv}
  query: |
    SELECT sales.*, size
    FROM sales JOIN stores USING (store)
    WHERE y > 0
  label: y
model: {type: linear}
train: {epochs: 2}
"""
NEW = "code,x,store\n007,0.5,3\n008,0.25,99\n009,0.75,1\n"


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("joined"), np.random.default_rng(0)
    for name in ("a", "b"):
        rows = "".join(
            f"{store},{x:.3f},{store + x:.3f}\n"
            for store, x in zip(random.integers(1, 11, 200), random.random(200), strict=True)
        )
        write(folder / "in" / "sales" / f"{name}.csv", "store,x,y\n" + rows)
    write(folder / "in" / "stores.csv", "store,size\n" + "".join(f"{at},{at * 1.5}\n" for at in range(1, 10)))
    return folder, pipeline.run(write(folder / "c.yaml", CONFIG), folder / "root")


@contextlib.contextmanager
def moved(path, target):
    path.rename(target)
    try:
        yield target
    finally:
        shutil.rmtree(path, ignore_errors=True)
        target.rename(path)


def predicted(joined, text, *flags, status=0):
    folder, run = joined
    (out := folder / "out.csv").unlink(missing_ok=True)
    new = write(folder / "new.csv", text)
    done = rowmill_here("predict", run.run_id, new, "-o", out, *flags, "--root", folder / "root", status=status)
    return " ".join(done.stderr.split()) if status else read_csv(out)


def test_the_record_has_every_table_and_the_counts(joined):
    folder, run = joined
    assert [(file["table"], Path(file["path"]).name) for file in run.inputs] == [
        *(("sales", "a.csv"), ("sales", "b.csv"), ("stores", "stores.csv"))
    ]
    assert (run.name, run.query["tables"]["sales"]["rows"], run.query["rows"]) == (
        "sales-y",
        400,
        sum(run.rows.values()),
    )
    assert any(f"The join with stores loses {400 - run.query['rows']} of 400 rows" in text for text in run.warnings)
    assert run.run_id in rowmill_here("lineage", folder / "in" / "stores.csv", "--root", folder / "root").stdout


def test_a_new_main_table_gets_the_answers_of_its_joined_rows(joined):
    answers = predicted(joined, NEW, "--keep=code", "--keep=size")
    assert [(row["code"], row["size"]) for row in answers] == [("007", "4.5"), ("008", ""), ("009", "1.5")]
    by_hand = "x,store,size\n0.5,3,4.5\n0.25,99,\n0.75,1,1.5\n"
    for flags in ([], ["--no-query"]):
        assert [row["prediction"] for row in predicted(joined, by_hand, *flags)] == [
            row["prediction"] for row in answers
        ]
    assert len({row["prediction"] for row in answers}) == 3
    with pytest.warns(UserWarning):
        frame = pipeline.predict(joined[1], pandas.DataFrame({"x": [0.5, 0.25], "store": [3, 99]}, [7, 5]))
    assert frame["prediction"].to_dict() == pytest.approx(
        {7: float(answers[0]["prediction"]), 5: float(answers[1]["prediction"])}
    )


def test_a_copy_of_the_pushed_version_runs_the_query_with_no_root(joined, tmp_path):
    copy = shutil.copytree(joined[1].paths["pushed"], tmp_path / "copy")
    rowmill_here("predict", copy, write(tmp_path / "new.csv", NEW), "-o", "out.csv", cwd=tmp_path)
    assert read_csv(tmp_path / "out.csv") == predicted(joined, NEW)


def test_an_absent_input_and_another_unit_are_refused_through_the_query(joined):
    assert "has no column 'x', which the query needs" in predicted(joined, "code,store\n007,3\n", status=2)
    said = predicted(joined, "x,store\n50%,3\n25%,1\n", status=2)
    assert "'x' had no unit in training and has a percent sign" in said


@pytest.mark.slow
def test_a_unit_that_went_from_a_column_that_only_the_query_uses_is_checked_by_its_range(tmp_path):
    table = write(tmp_path / "t.csv", "mass,y\n" + "".join(f"{50 + at / 4} kg,{at / 7}\n" for at in range(200)))
    data = {"tables": {"t": str(table)}, "query": "SELECT ln(mass) AS x, y FROM t", "label": "y"}
    run = pipeline.run({"data": data, "model": {"type": "linear"}, "train": {"epochs": 1}}, tmp_path / "root")
    assert len(predicted((tmp_path, run), "mass\n60\n70\n")) == 2
    said = predicted((tmp_path, run), "mass\n60000\n70000\n", status=2)
    assert "had the unit 'kg' in training and has none here, and 100% of its values are outside" in said


def test_not_even_force_replaces_a_table_of_the_query(joined):
    folder, run = joined
    before = (stores := folder / "in" / "stores.csv").read_bytes()
    arguments = run.run_id, write(folder / "new.csv", NEW), "-o", stores, "--force", "--root", folder / "root"
    assert "is the input" in " ".join(rowmill_here("predict", *arguments, status=2).stderr.split())
    assert stores.read_bytes() == before


def test_bad_rows_of_a_new_main_table_keep_their_places(joined):
    text = "code,x,store\n1,x,1\n007,0.5,3\n2,x,1\n009,0.75,1\n3,x,1\n"
    assert "line 2: in column 'x'" in (said := predicted(joined, text, status=2)) and "--set data.max_bad_rows" in said
    rows = predicted(joined, text, "--set=data.max_bad_rows=3", "--keep=size", "--keep=code")
    sound = predicted(joined, NEW)
    assert [row["code"] for row in rows] == ["1", "007", "2", "009", "3"]
    assert [row["size"] for row in rows] == ["", "4.5", "", "1.5", ""]
    assert [row["prediction"] for row in rows] == ["", sound[0]["prediction"], "", sound[2]["prediction"], ""]
    assert [row["error"][:15] for row in rows] == ["new.csv, line 2", "", "new.csv, line 4", "", "new.csv, line 6"]


def test_other_tables_are_as_they_were_or_as_given(joined):
    folder, stores = joined[0], joined[0] / "in" / "stores.csv"
    with moved(stores, folder / "elsewhere.csv"):
        assert "is gone, and was read by" in predicted(joined, NEW, status=2)
        write(stores, "size;store\n7,5;99\n")
        assert "has changed since" in (said := predicted(joined, NEW, status=2)) and "--table stores=PATH" in said
        for flag in (f"--table=stores={stores}", f"--set=data.tables.stores={stores}"):
            assert [row["size"] for row in predicted(joined, NEW, flag, "--keep=size")] == ["", "7.5", ""]
    assert "The other tables are: stores" in predicted(joined, NEW, f"--table=shops={stores}", status=2)


def test_the_cache_sees_each_table_and_the_query_and_not_their_paths(joined, tmp_path):
    shutil.copytree(joined[0] / "in", tmp_path / "in")

    def is_cached(text):
        return bool(cached(pipeline.run(write(tmp_path / "c.yaml", text), joined[0] / "root", "ExampleGen")))

    assert is_cached(CONFIG) and not is_cached(CONFIG.replace("y > 0", "y > 2"))
    write(tmp_path / "in" / "stores.csv", "store,size\n1,5\n2,6\n")
    assert not is_cached(CONFIG)


def test_init_and_inspect_take_a_query(joined):
    folder = joined[0]
    rowmill_here("init", folder / "c.yaml", "-o", folder / "init.yaml")
    written, given = (yaml.safe_load((folder / name).read_text())["data"] for name in ("init.yaml", "c.yaml"))
    assert given.items() <= written.items() and "\n    WHERE y > 0\n" in (folder / "init.yaml").read_text()
    found = json.loads(rowmill_here("inspect", folder / "init.yaml", "--json").stdout)
    assert found["types"] == {"store": "integer", "x": "float", "y": "float", "size": "float"}


@pytest.mark.slow
@pytest.mark.ci
def test_a_run_reproduces_from_moved_tables(joined):
    folder, run = joined
    command = ("reproduce", run.run_id, "--root", folder / "root", "--json")
    with moved(folder / "in", folder / "away") as away:
        assert "is gone" in rowmill_here(*command, status=3).stderr
        with moved(away / "sales" / "a.csv", away / "z.csv"):
            assert json.loads(rowmill_here(*command, "--data", away).stdout)["identical"]


@pytest.mark.slow
@pytest.mark.ci
def test_a_run_on_sqlite_outlives_the_database(tmp_path):
    def execute(sql):
        with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
            connection.executescript(sql)

    execute("CREATE TABLE t (x, y); INSERT INTO t VALUES " + ", ".join(f"({at}, {at / 7})" for at in range(200)))
    text = "data: {database: 'sqlite:///shop.db', query: SELECT * FROM t, label: y}\ntrain: {epochs: 1}"
    config, root = write(tmp_path / "c.yaml", text), tmp_path / "root"
    first = pipeline.run(config, root)
    execute("CREATE TABLE other (x)")
    assert cached(pipeline.run(config, root, "ExampleGen")) == ["ExampleGen"]
    execute("UPDATE t SET y = 0 WHERE x = 5")
    assert not cached(pipeline.run(config, root, "ExampleGen")) and first.query == {"rows": 200}
    command = ("reproduce", first.run_id, "--root", root, "--json")
    with moved(tmp_path / "shop.db", tmp_path / "away.db"):
        assert json.loads(rowmill_here(*command).stdout)["identical"]
        assert len(pipeline.predict(first, pandas.DataFrame({"x": [5, 90]}))) == 2
    Path(first.paths["examples"], "_result.parquet").unlink()
    assert "now gives other rows" in " ".join(rowmill_here(*command, status=3).stderr.split())


@pytest.mark.slow
def test_adult_gives_one_weights_csv_from_csv_sqlite_and_a_query(tmp_path):
    path = str(public_file("adult.data.gz"))
    frame = pandas.read_csv(path, header=None, skipinitialspace=True, na_values="?").add_prefix("col")
    with contextlib.closing(sqlite3.connect(tmp_path / "adult.db")) as connection:
        frame.to_sql("adult", connection, index=False)
    query = {"query": "SELECT * FROM adult"}
    sources = [
        {"path": path},
        {"database": f"sqlite:///{tmp_path}/adult.db", **query},
        {"tables": {"adult": path}, **query},
    ]
    configs = [{"data": {**source, "label": "col14"}, "train": {"epochs": 1}} for source in sources]
    assert (
        len(
            {
                pipeline.run(config, tmp_path / str(at), "WeightsExporter").hashes["weights"]
                for at, config in enumerate(configs)
            }
        )
        == 1
    )


@pytest.mark.slow
def test_flights_with_weather_and_planes(tmp_path):
    query = """SELECT f.month, f.hour, carrier, origin, dep_delay, distance, temp, visib, seats, arr_delay
        FROM flights f LEFT JOIN weather USING (origin, time_hour) LEFT JOIN planes USING (tailnum)
        WHERE arr_delay IS NOT NULL"""
    tables = {name: str(public_file(f"flights_{name}.csv.gz")) for name in ("weather", "planes")}
    data = {"tables": {**tables, "flights": str(public_file("flights.csv.gz"))}, "query": query, "label": "arr_delay"}
    run = pipeline.run({"data": data, "train": {"epochs": 2}}, tmp_path)
    assert sum(run.rows.values()) == 327_346 and run.metrics["test"]["r2"] > 0.75
    new = pandas.read_csv(data["tables"]["flights"], nrows=3000).sample(frac=1, random_state=0)
    new.drop(columns="arr_delay").to_csv(tmp_path / "new.csv", index=False)
    rowmill_here(
        "predict", "latest", tmp_path / "new.csv", "-o", tmp_path / "out.csv", "--keep=flight", "--root", tmp_path
    )
    answers = pandas.read_csv(tmp_path / "out.csv").set_index(new.index)
    assert answers["flight"].equals(new["flight"]) and answers["prediction"].corr(new["arr_delay"]) > 0.85


def test_tables_and_output_in_a_bucket(joined, tmp_path):
    place = f"ram://{tmp_path.name}"
    bucket.put(f"{place}/stores.csv", (joined[0] / "in" / "stores.csv").read_bytes())
    config = pipeline.load_config(joined[0] / "c.yaml", [f"data.tables.stores={place}/stores.csv"])
    assert convert_table(config, f"{place}/out")["rows"] == joined[1].query["rows"]
    assert not [name for name in bucket.names(f"{place}/out/") if ".scratch" in name]
    bucket.Bucket(None).delete([f"{place}/"])
