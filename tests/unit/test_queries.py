"""`data.query` over `data.tables`: what the tables mean, the order of the result, the counts, and the refusals."""

import contextlib
import datetime
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from queries import SALES, STORES, Queried
from rowmill.components.example_gen.inputs import input_files
from rowmill.components.system import events
from rowmill.components.system.errors import MachineError
from rowmill.components.tables.sql import progress
from rowmill.components.tables.sql.engine import SqlEngine, literal, scan
from rowmill.pipeline import load_config
from rowmill.pipeline.commands.convert import convert_table
from rowmill.pipeline.kubeflow.checks import check_parameters
from support import read_csv, refusal, write

IN_ORDER = [5, 3, 4, 1, 2]
ODD = (
    "Report of March\n;Preis;Tag;plz;land;ok;um;note;leer\n"
    "0;1.234,5;13.01.2024;01067;NA;true;08:30;1,5;\n1;2,0;02.01.2024;80331;DE;false;09:00;2,5;\n"
    "2;-;03.02.2024;01069;US;;;3,5;\n"
)


def converted(folder, **data):
    return convert_table(load_config({"data": data, "split": {"train": 1}, "beam": {"workers": 1}}), str(folder))


def test_all_of_a_table_is_the_file_itself(tmp_path):
    path, columns = str(write(tmp_path / "odd.csv", ODD)), {"note": "text", "plz": "text"}
    plain = converted(tmp_path / "plain", path=path, columns=columns)
    queried = converted(tmp_path / "queried", tables={"t": path}, query="SELECT * FROM t;", columns=columns)
    assert len(queried["features"]) == 9 and queried["features"] == plain["features"]
    one, other = (Path(done["splits"]["train"]["files"][0]).read_bytes() for done in (plain, queried))
    assert one == other
    assert Queried(tmp_path, "FROM t", {"t": ODD}).features["col0"].unused == "a row index"


def test_sql_sees_what_rowmill_reads(tmp_path):
    query = (
        "SELECT Preis * 2 AS twice, month(Tag) AS month, land IS NULL AS lacks, Tag - DATE '2024-01-01' AS since FROM t"
    )
    found = Queried(tmp_path, query, {"t": ODD})
    assert (found["twice"], found["month"], found["lacks"]) == ([2469, 4, None], [1, 1, 2], [False] * 3)
    assert found["since"] == [12 * 86400, 86400, 33 * 86400]


def test_a_late_cell_widens_a_column_before_the_query_sees_it(tmp_path):
    lines = [f"{at},{'padding' * 20}\n" for at in range(40_000)]
    lines[20_950] = "0.5,x\n"
    found = Queried(tmp_path, "SELECT sum(n) AS total FROM t", {"t": "n,text\n" + "".join(lines)})
    assert found["total"] == [sum(range(40_000)) - 20_950 + 0.5]


def test_typed_tables_keep_lists_partitions_and_fractions_of_seconds(tmp_path):
    def at(*milliseconds):
        return pa.array(milliseconds, pa.timestamp("ms", "Europe/Berlin"))

    (folder := tmp_path / "trades [a]" / "desk=7").mkdir(parents=True)
    pq.write_table(pa.table({"t": at(1100, 1900), "tags": [["a", "b"], []]}), folder / "0.parquet")
    pq.write_table(pa.table({"t": at(1000, 1500), "bid": [1.5, 2.5]}), quotes := tmp_path / "quotes.parquet")
    query = "SELECT desk, tags, len(tags) AS count, bid FROM trades ASOF JOIN quotes USING (t)"
    found = Queried(tmp_path / "k=[1]'*", query, {"trades": folder.parent, "quotes": quotes})
    assert [found[name] for name in found.features] == [[7, 7], [["a", "b"], []], [2, 0], [1.5, 2.5]]


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("SELECT * FROM sales LEFT JOIN stores USING (store)", IN_ORDER),
        ("SELECT * FROM stores RIGHT JOIN sales USING (store)", IN_ORDER),
        ("SELECT *, sum(y) OVER (PARTITION BY store) AS total FROM sales", IN_ORDER),
        ("WITH a AS (FROM sales), sales AS (FROM a) FROM (FROM Sales) s NATURAL LEFT JOIN stores", IN_ORDER),
        ("SELECT s.* FROM sales s CROSS JOIN (SELECT 1e3 AS k) LEFT JOIN stores t ON t.store = s.store", IN_ORDER),
        ("SELECT store, min(id) AS id FROM sales GROUP BY ALL", [2, 1, 4]),
        ("SELECT * FROM sales LEFT JOIN stores USING (store) ORDER BY day", [4, 1, 2, 5, 3]),
        ("SELECT id FROM (SELECT * FROM sales ORDER BY y DESC LIMIT 3)", [5, 4, 3]),
        ("SELECT id FROM sales ORDER BY ALL", [1, 2, 3, 4, 5]),
        ("SELECT id FROM sales UNION ALL SELECT store FROM stores ORDER BY 1 DESC", [5, 4, 3, 2, 2, 1, 1]),
    ],
)
def test_rows_follow_order_by_and_then_the_main_table(tmp_path, query, ids):
    found = Queried(tmp_path, query)
    assert found["id"] == ids and found.facts["main"] == "sales"
    assert not any(name.startswith("rowmill") for name in found.features)


def test_ties_in_a_window_go_by_the_table_and_ranks_stay_tied(tmp_path):
    query = """SELECT row_number() OVER w AS n, lag(y) OVER w AS before, rank() OVER w AS place, sum(y) OVER w AS total,
        greatest(*COLUMNS(* EXCLUDE (day, y, id, size))) AS store
        FROM sales LEFT JOIN stores USING (store) WINDOW w AS (ORDER BY day)"""
    found = Queried(tmp_path, query)
    assert (found["n"], found["before"]) == ([4, 5, 1, 2, 3], [20, 50, None, 40, 10])
    assert (found["place"], found["total"]) == ([4, 4, 1, 1, 1], [150, 150, 70, 70, 70])
    assert found["store"] == [2, 1, 9, 1, 2]


def test_no_value_depends_on_workers_or_chunks(tmp_path):
    random = np.random.default_rng(0)
    cells = np.c_[random.integers(3000, size=300_000), random.lognormal(0, 8, 300_000)]
    np.savetxt(path := tmp_path / "t.csv", cells, "%d,%.17e", header="k,x", comments="")
    query = """WITH joined AS (SELECT * FROM t LEFT JOIN (SELECT range * 2 AS k FROM range(1000)) USING (k))
        SELECT DISTINCT k, sum(x) AS total, any_value(x) AS one, random() AS noise
        FROM (FROM joined USING SAMPLE 90 PERCENT (bernoulli)) GROUP BY k LIMIT 2500"""
    first, second = Queried(tmp_path, query, {"t": path}), Queried(tmp_path, query, {"t": path}, 2, chunk_bytes=70_001)
    assert len(set(first["noise"])) == 2500 and first.batches == second.batches


def test_rows_in_and_out_are_shown_and_a_filter_is_no_loss(tmp_path):
    found = Queried(tmp_path, "SELECT * FROM sales JOIN stores USING (store) WHERE store < 9 AND size > 100")
    assert "The query takes 5 rows of sales, 2 rows of stores, and gives 2 rows." in found.notes
    assert not found.warnings and found.facts["rows"] == 2 and found.facts["tables"]["sales"]["rows"] == 5


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM sales JOIN stores USING (store)",
        "SELECT id, size FROM sales s, stores t WHERE s.store = t.store",
        "WITH j AS (FROM sales JOIN stores USING (store)) SELECT DISTINCT id, size FROM j",
    ],
)
def test_a_join_that_loses_rows_and_multiplies_as_many_is_caught(tmp_path, query):
    found = Queried(tmp_path, query, {"sales": SALES + "6,9,2024-01-03,60\n", "stores": STORES + "2,250\n"})
    assert found.facts["rows"] == 6 and found.warnings == [
        "The join with stores loses 2 of 6 rows, which have no match. LEFT JOIN would keep them.",
        "The join with stores multiplies rows: 4 become 6. Its keys repeat in stores. "
        "Join on more columns, or keep one row for each key.",
    ]


def test_joins_that_are_meant_to_match_many_or_none_get_a_note(tmp_path):
    grouped = Queried(tmp_path, "SELECT size, sum(y) AS y FROM stores JOIN sales USING (store) GROUP BY size")
    assert "The join with sales multiplies rows: 2 become 4." in grouped.notes and not grouped.warnings
    left = Queried(tmp_path, "FROM sales LEFT JOIN stores USING (store)")
    assert "The join with stores finds no match for 1 of 5 rows." in left.notes and not left.warnings
    futile = Queried(tmp_path, "FROM sales LEFT JOIN stores ON y = size")
    assert futile.warnings == ["The join with stores finds no match for 5 of 5 rows. Check its keys."]
    assert any("the result has store_1" in note for note in futile.notes)
    assert "gives no rows. The join with stores loses 5" in refusal(
        Queried, tmp_path, "FROM sales JOIN stores ON y = size"
    )


NUMBERED = "n,k\n" + "".join(f"{at},{at % 2}\n" for at in range(1000))


@pytest.mark.parametrize(
    "query",
    [
        "FROM a, b",
        "FROM a JOIN b USING (k) LIMIT 300000",
        "SELECT a.n FROM a LEFT JOIN b ON a.n < b.n ORDER BY 1 LIMIT 5",
        "WITH pairs AS (SELECT a.n FROM a CROSS JOIN b WHERE a.k = b.k) SELECT n FROM pairs GROUP BY n",
    ],
)
def test_a_join_that_gives_far_too_many_rows_is_refused(tmp_path, query):
    said = refusal(Queried, tmp_path, query, {"a": NUMBERED, "b": NUMBERED}, max_join_rows=200_000)
    assert "the join of a with b gives over 200,000 rows" in said and "raise data.max_join_rows" in said


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("FROM a, b WHERE b.n < 20", 20_000),
        ("FROM a, b, a c WHERE a.n = c.n AND b.n = c.n", 1000),
        ("SELECT a.n - b.n AS gap FROM a, b WHERE gap = 1", 999),
        ("FROM a, b LIMIT 7", 7),
    ],
)
def test_a_join_may_grow_in_proportion_to_its_tables_or_be_cut_down(tmp_path, query, rows):
    assert Queried(tmp_path, query, {"a": NUMBERED, "b": NUMBERED}, max_join_rows=1).facts["rows"] == rows


def test_a_cross_join_of_30000_rows_a_side_is_refused_by_default(tmp_path):
    table = "n\n" + "".join(f"{at}\n" for at in range(30_000))
    assert "gives over 50,000,000 rows" in refusal(Queried, tmp_path, "FROM a CROSS JOIN b", {"a": table, "b": table})


def test_a_long_statement_reports_its_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_REPORT_SECONDS", 0.005)
    heard, threads = [], threading.active_count()
    engine = SqlEngine(str(tmp_path), 64)
    path, _ = engine.write("FROM range(10000)", "numbers", 2048)
    with contextlib.closing(engine), events.listening(heard.append), engine.showing_progress("Summing"):
        engine.run(f"SELECT sum(hash(a.range + b.range)) FROM {scan([path])} a, {scan([path])} b WHERE b.range < 4000")
    assert any(event.action == "Summing" and 0 < event.done < event.total for event in heard)
    assert threading.active_count() == threads


TWINS = "id,A,a\n2,20,x\n1,10,y\n"


@pytest.mark.parametrize(
    ("query", "columns"),
    [
        ("FROM t ORDER BY a DESC", {"id": [1, 2], "A": [10, 20], "a": ["y", "x"]}),
        ("SELECT * EXCLUDE (A) FROM (FROM t) s WHERE s.a = 'x'", {"id": [2], "a": ["x"]}),
        (
            "SELECT * REPLACE (A + 1 AS A) FROM (SELECT * RENAME (a AS b) FROM t)",
            {"id": [2, 1], "A": [21, 11], "b": ["x", "y"]},
        ),
        ("SELECT a, A FROM t UNION ALL SELECT 'z', 0", {"a": ["x", "y", "z"], "A": [20, 10, 0]}),
        ("FROM (SELECT id AS K, -id AS k FROM t)", {"K": [2, 1], "k": [-2, -1]}),
        ("SELECT id, -id AS ID, a AS id FROM t", {"id": [2, 1], "ID": [-2, -1], "id_1": ["x", "y"]}),
        ("SELECT s.*, t.id FROM t JOIN (SELECT 1 AS ID) s ON t.id = s.id", {"ID": [1], "id": [1]}),
    ],
)
def test_names_that_differ_in_letter_case_stay_apart(tmp_path, query, columns):
    found = Queried(tmp_path, query, {"t": TWINS})
    assert {name: found[name] for name in found.features} == columns


def test_names_that_differ_in_letter_case_stay_apart_in_a_prediction(tmp_path):
    trained = Queried(tmp_path, "FROM t WHERE a != 'z'", {"t": TWINS})
    assert trained.asked("a,A\nq,5\n", ["A", "a"])[0] == {"A": [5], "a": ["q"]}
    assert trained.asked("a,A\nq,5\n", ["A", "a_1"])[0] == {"A": [5], "a_1": ["q"]}


def test_text_that_a_query_makes_stays_text(tmp_path):
    query = "SELECT '1.' || y AS release, id || 'E3' AS code, if(id > 3, 'N/A', 'some') AS kind FROM sales LIMIT 2"
    found = Queried(tmp_path, query)
    assert [found[name] for name in found.features] == [["1.50", "1.30"], ["5E3", "3E3"], ["N/A", "some"]]


def test_reading_options_serve_every_table_and_then_the_result(tmp_path):
    tables = {"sales": "store,when,y\n1,01/02/2024,-200\n2,03/04/2024,5\n", "stores": STORES}
    query = "SELECT *, -200 AS made, size + 1 AS code FROM sales JOIN stores USING (store)"
    options = {"drop": ["store", "when"], "missing": [-200], "columns": {"code": "text", "size": "float"}}
    found = Queried(tmp_path, query, tables, **options)
    assert {name: found[name] for name in found.features} == {
        **{"y": [None, 5], "size": [100, 200], "made": [-200, -200], "code": ["101", "201"]}
    }
    assert found.features["size"].type == "float"
    assert "Set data.date_order" in refusal(Queried, tmp_path, query, tables)
    for key, wrong in (("columns", {"sise": "text"}), ("drop", ["sise"])):
        assert f"data.{key}: there is no column 'sise'" in refusal(Queried, tmp_path, "FROM stores", **{key: wrong})


@pytest.mark.parametrize(
    "query",
    [
        "SELECT DISTINCT * FROM t",
        "FROM t UNION FROM t ORDER BY ALL",
        "SELECT x FROM (SELECT *, count(*) FROM t GROUP BY ALL)",
        "SELECT x FROM (SELECT DISTINCT a, x FROM t AS renamed(a))",
        "SELECT min(x) AS x FROM t GROUP BY hash(t)",
        "SELECT min(x) AS x FROM (FROM t) AS whole GROUP BY whole",
    ],
)
def test_a_dropped_column_still_tells_rows_apart_in_the_query(tmp_path, query):
    found = Queried(tmp_path, query, {"t": "day,x\n01/02/2024,5\n01/03/2024,5\n01/03/2024,5\n"}, drop=["day"])
    assert found["x"] == [5, 5] and "day" not in found.features


def test_a_dropped_column_keeps_its_position_in_the_query(tmp_path):
    assert Queried(tmp_path, "FROM t ORDER BY 1 LIMIT 1", {"t": "id,x\n2,5\n1,6\n"}, drop=["id"])["x"] == [6]


def test_a_column_that_is_named_as_its_table_is_no_whole_row(tmp_path):
    found = Queried(tmp_path, "SELECT t FROM t", {"t": "id,t\n1,5\n"}, drop=["id"])
    assert list(found.facts["tables"]["t"]["types"]) == ["t"]


def test_a_prediction_reads_the_whole_rows_of_a_joined_table(tmp_path):
    query = "SELECT x, length(to_json(u)) AS n FROM t JOIN u USING (x)"
    trained = Queried(tmp_path, query, {"t": "x\n5\n", "u": "id,x\n1,5\n"}, drop=["id"])
    assert trained["n"] == [len('{"id":1,"x":5}')]
    assert trained.asked("x\n5\n", ["n"])[0] == {"n": trained["n"]}


def test_a_prediction_reads_a_dropped_column_that_groups_the_rows(tmp_path):
    trained = Queried(tmp_path, "SELECT *, count(*) AS n FROM t GROUP BY ALL", {"t": "id,x\n1,5\n2,5\n"}, drop=["id"])
    assert trained.asked("id,x\n7,5\n7,5\n8,5\n", ["n"])[0] == {"n": [2, 2, 1]}


def test_bad_rows_of_tables_go_to_the_rejects(tmp_path):
    path = str(write(tmp_path / "sales.csv", SALES.replace("4,9,", "4,9,9,")))
    data = {"tables": {"sales": path}, "query": "SELECT * FROM sales"}
    assert f"{path}, line 4" in refusal(converted, tmp_path / "out", **data)
    done = converted(tmp_path / "out", **data, max_bad_rows=1)
    assert (done["rows"], done["rejected_rows"]) == (4, 1)
    assert [(row["file"], row["line"]) for row in read_csv(done["paths"]["rejects"])] == [(path, "4")]


def test_the_results_types_keep_their_meaning(tmp_path):
    query = """SELECT 1.25 AS decimal, sum(y) AS total, max(day)::DATE AS date, max(day)::TIMESTAMPTZ AS zoned,
        'b'::ENUM ('a', 'b') AS choice, {'x': 1} AS nested FROM sales"""
    found, day = Queried(tmp_path, query), datetime.datetime(2024, 1, 2)
    assert {name: found[name][0] for name in found.features} == {
        **{"decimal": 1.25, "total": 150, "date": day, "zoned": day, "choice": "b", "nested.x": 1}
    }


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT *\nFORM sales", "data.query, line 2: syntax error"),
        ("SELECT yy FROM sales", 'Referenced column "yy" not found'),
        ("SELECT * FROM sale -- sales", "there is no table 'sale'. Did you mean 'sales'?"),
        ("SELECT * FROM sales, 'other.csv'", "there is no table 'other.csv'"),
        ("SELECT * FROM sales, read_csv('other.csv')", "read_csv reads what a run could not record"),
        ("SELECT (FROM query('SELECT 1')) FROM sales", "query reads what"),
        ("DESCRIBE sales", "DESCRIBE reads what"),
        ("SELECT * FROM sales; SELECT 1", "should be one SELECT"),
        ("COPY sales TO 'out.csv'", "should be one SELECT"),
        ("PIVOT sales ON store USING sum(y)", "A PIVOT must list its values with IN"),
        ("SELECT * FROM sales WHERE day < now()", "now() differs from run to run"),
        ("SELECT * FROM sales WHERE day < CURRENT_DATE", "current_date differs from run to run"),
        ("SELECT age(day), y FROM sales", "age() differs"),
        ("SELECT * FROM sales -- stores", "data.query does not use stores"),
        ("SELECT * FROM sales WHERE y < 0", "data.query gives no rows"),
        ("SELECT ('x' || y)::INT FROM sales", "Could not convert string 'x50'"),
    ],
)
def test_a_wrong_query_is_refused(tmp_path, query, message):
    assert message in (said := refusal(Queried, tmp_path, query)) and "rowmill_" not in said


def test_duckdb_reaches_only_its_folder_and_keeps_its_settings(tmp_path):
    beside = write(tmp_path / "beside.csv", STORES)
    with contextlib.closing(SqlEngine(str(tmp_path / "own"), 64)) as engine:
        assert "disabled by configuration" in refusal(engine.run, f"FROM read_csv({literal(str(beside))})")
        assert "locked" in refusal(engine.run, "SET threads = 2")
        assert engine.run("SELECT current_setting('autoinstall_known_extensions')") == [(False,)]
        with pytest.raises(MachineError, match=r"more than 64 MB .* Raise data\.query_memory_mb"):
            engine.run("SELECT len(list(range)) FROM range(20000000)")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"tables": {"t": "t.csv"}}, "tables needs a query, such as SELECT * FROM t"),
        ({"query": "SELECT 1", "path": "t.csv"}, "query needs tables"),
        ({"query": "FROM t", "tables": {"t": "t.csv"}, "path": "t.csv"}, "and not path and tables"),
        ({"query": "FROM t", "tables": {"t": "a.csv", "T": "b.csv"}}, "differ only in letter case"),
    ],
)
def test_keys_that_do_not_go_together(data, message):
    assert message in refusal(load_config, {"data": data})


def test_tables_lie_beside_their_config_and_name_the_run(tmp_path):
    text = "data: {tables: {a: /a, sales: in/sales.csv}, query: FROM Sales, label: y}\nsplit: {files: {train: a}}"
    config = load_config(write(tmp_path / "c.yaml", text))
    assert config.data.tables["sales"] == str(tmp_path / "in" / "sales.csv") and config.resolved_name == "sales-y"
    assert "split.files cannot go with data.query" in refusal(input_files, config.data, config.split)
    assert "/a does not exist" in refusal(input_files, config.data, None)


def test_a_sum_of_many_columns(tmp_path):
    names = [f"x{at}" for at in range(600)]
    table = ",".join(names) + "\n" + ",".join(map(str, range(600))) + "\n"
    assert Queried(tmp_path, f"SELECT {' + '.join(names)} AS total FROM t", {"t": table})["total"] == [sum(range(600))]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"tables": {"a": "/shared/a.csv", "b": "/home/b.csv"}}, "data.tables.b is /home/b.csv, which the pods cannot"),
        ({"database": "sqlite:////home/shop.db"}, "data.database is /home/shop.db, which the pods cannot"),
        ({"database": "postgresql://me@localhost:5432/shop"}, "which in a pod is that pod"),
    ],
)
def test_pods_must_see_what_a_query_reads(data, message):
    def check(data):
        cluster = {"root": "/shared/root", "volumes": {"claim": "/shared"}}
        check_parameters(load_config({"data": {**data, "query": "FROM a, b"}, "kubeflow": cluster}))

    check({"tables": {"a": "/shared/a.csv", "b": "/shared/b/*.csv"}})
    assert message in refusal(check, data)


def test_wide_rows_are_put_in_order_within_little_memory(tmp_path):
    table = pa.table({"id": np.arange(130_000), "text": pa.repeat("word " * 200, 130_000)})
    pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=5000)
    query = "SELECT * FROM t LEFT JOIN (SELECT range * 2 AS id, 1 AS is_even FROM range(1000)) USING (id)"
    assert Queried(tmp_path, query, {"t": path}, query_memory_mb=100)["id"] == list(range(130_000))


def test_a_tables_bad_row_counts_once_however_many_parts_the_result_has(tmp_path):
    path = write(tmp_path / "t.csv", "a,b,c,d,e\n1\n" + "".join(f"{at},2,3,4,5\n" for at in range(400_000)))
    done = converted(tmp_path / "out", tables={"t": str(path)}, query="SELECT * FROM t", max_bad_rows=1, shards=1)
    assert (done["rows"], done["rejected_rows"]) == (400_000, 1)
