"""A query over a window: its table `spans`, the shards of each span, and the past of a span to predict for."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

from rowmill import pipeline
from rowmill.components.example_gen.plan import ConversionRequest
from rowmill.components.example_gen.window.convert import convert_window
from rowmill.components.example_gen.window.listing import list_window
from rowmill.components.example_gen.window.past import find_past, stage_past
from rowmill.components.example_gen.window.reader import WindowReader
from rowmill.components.executors.span_cache import SpanCache
from rowmill.components.system import events
from rowmill.components.tables.sql.window_prediction import WindowPredictionQuery
from rowmill.components.tables.sql.workspace import open_workspace
from rowmill.components.tables.table import TableNeeds
from rowmill.components.workers.tasks import Workers
from rowmill.pipeline import load_config
from support import read_csv, read_records, refusal, write

DAYS = {
    "2026-03-01": "shop,total,price\na,10,1\nb,100,2\n",
    "2026-03-02": "shop,total,price\nb,130,2\na,11,1\n",
    "2026-03-03": "shop,total,price\na,13,1.5\nb,170,2\n",
}
LAGS = """
    SELECT shop, price, total - lag(total) OVER days AS y, lag(total) OVER days AS before
    FROM spans WHERE total >= 0 WINDOW days AS (PARTITION BY shop ORDER BY span) QUALIFY y >= 0"""


def write_spans(folder, spans, **data):
    for name, text in spans.items():
        write(folder / "in" / f"{name}.csv", text)
    return load_config({"data": {"path": str(folder / "in"), "window": "all", **data}}).data


class QueriedWindow:
    def __init__(self, folder, query, spans=DAYS, split=None, **data):
        self.folder = folder
        self.data = write_spans(folder, spans, query=query, **data)
        self.request = ConversionRequest(self.data, split and load_config({"split": split}).split)
        reader = WindowReader(self.request, list_window(self.data), SpanCache(str(folder / "cache")))
        with events.gathered_notes() as self.notes:
            self.table, self.window = convert_window(reader, str(folder / "out"), Workers(str(folder / "scratch")))
        self.rows = read_records(self.table.whole.paths(str(folder / "out")))

    def by_span(self, column):
        rows = [read_records(self.folder / "out" / path for path in span.shards) for span in self.window.spans]
        return [[row.get(column) for row in span_rows] for span_rows in rows]

    def predict(self, text, inputs, name="2026-03-04"):
        """The model's `inputs` for a new span, and the warnings."""
        path = str(write(self.folder / "new" / f"{name}.csv", text))
        facts = self.request.query_facts["tables"]["spans"]
        with open_workspace(self.data, Workers(str(self.folder / "asked"))) as workspace:
            query = WindowPredictionQuery(workspace, inputs, ["y"])
            query.replace("spans", facts, [path], self.data, TableNeeds())
            past = stage_past(workspace, self.data, TableNeeds(), [path])
            query.add_past(past.table, past.constants)
            result = query.run("spans", "new.csv", {})
        warnings = [note.text for note in past.notes + result.notes if note.warning]
        return pq.read_table(result.inputs).to_pydict(), warnings


@pytest.fixture(scope="module")
def lags(tmp_path_factory):
    return QueriedWindow(tmp_path_factory.mktemp("lags"), LAGS)


def test_each_span_is_listed_with_the_rows_that_came_from_it(lags):
    assert lags.rows[0] == {"shop": "b", "price": 2.0, "y": 30, "before": 100}
    assert lags.by_span("y") == [[], [30, 1], [2, 40]]
    assert [(span.rows, span.columns) for span in lags.window.spans] == [(2, ["shop", "total", "price"])] * 3


def test_a_new_span_needs_no_label_and_has_the_window_as_its_past(lags):
    expected = {"price": [3.0, 1.0, 1.0], "before": [170, None, 13]}
    assert lags.predict("shop,price\nb,3\nc,1\na,1\n", ["price", "before"]) == (expected, [])


def test_a_column_that_the_inputs_need_of_the_new_span_is_asked_for(lags):
    assert "new.csv has no column 'price'" in refusal(lags.predict, "shop\nb\n", ["price", "before"])


def test_the_query_sees_exact_floats_the_spans_names_and_columns_that_are_yet_to_come(tmp_path):
    spans = {
        "log_20260301": "Last Total,noise\n123456789.25,€5\n",
        "log_20260302": "Last_Total,noise\n123456789.5,$6\n",  # The query has no need to unify `noise`.
        "log_20260303": "Last_Total\n",
    }
    query = """SELECT span, day(span_date) AS day, coalesce(county, 'none') AS place,
        last_total - lag(last_total) OVER (ORDER BY span) AS y FROM spans ORDER BY y"""
    queried = QueriedWindow(tmp_path, query, spans, columns={"county": "text"})
    assert queried.rows == [
        {"span": "log_20260301", "day": 1, "place": "none"},
        {"span": "log_20260302", "day": 2, "place": "none", "y": 0.25},
    ]
    assert list(queried.window.query.used.values()) == ["float"]
    assert [note.text for note in queried.notes if note.warning] == ["Table spans: log_20260303 has no rows."]


@pytest.mark.slow
def test_a_star_adds_no_column_and_a_joins_keys_are_read_alike(tmp_path):
    spans = {"span-1": "shop,y\n1,5\n2,6\nbad\n", "span-2": "shop,y\n2,7\n1,8\n"}
    tables = {"shops": str(write(tmp_path / "shops.csv", "shop,size\n1,10\n2,20\nA1,30\nbad\n"))}
    queried = QueriedWindow(tmp_path, "FROM spans JOIN shops USING (shop)", spans, tables=tables, max_bad_rows=1)
    assert queried.rows[0] == {"shop": "1", "y": 5, "size": 10}
    assert queried.by_span("size") == [[10, 20], [20, 10]]
    rejects = read_csv(tmp_path / "out" / "rejects.csv")
    assert [(Path(row["file"]).name, row["line"]) for row in rejects] == [("span-1.csv", "4"), ("shops.csv", "5")]
    assert queried.table.rejected_rows == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "query", ["SELECT s.* FROM spans s", "SELECT b AS y FROM spans s(a, b)", "SELECT unnest(s) FROM spans s"]
)
def test_a_column_is_read_however_the_query_comes_to_it(tmp_path, query):
    queried = QueriedWindow(tmp_path, query, {"span-1": "x,hidden\n1,2\n"})
    assert list(queried.rows[0].values()).count(2) == 1


@pytest.mark.slow
def test_a_span_that_breaks_the_query_is_named(tmp_path):
    spans = DAYS | {"2026-03-04": "shop,total,price\na,many,1\nb,few,2\n"}
    message = refusal(QueriedWindow, tmp_path, LAGS, spans)
    assert "'total' is integer in 2026-03-01" in message and "text in 2026-03-04" in message


@pytest.mark.slow
@pytest.mark.parametrize("join", ["USING (shop_id)", "ON s.shop_id = shops.shop_id"])
def test_a_joins_key_is_found_under_another_spelling(tmp_path, join):
    tables = {"shops": str(write(tmp_path / "shops.csv", "shop_id,size\n1,10\n2,20\n"))}
    query = f"SELECT size FROM spans s JOIN shops {join}"
    assert QueriedWindow(tmp_path, query, {"span-1": "Shop Id,y\n2,5\n"}, tables=tables).rows == [{"size": 20}]


@pytest.mark.slow
def test_a_typo_in_drop_is_refused_and_a_column_to_come_is_not(tmp_path):
    spans = {"span-1": "tips,tip,y\n1,2,3\n"}
    assert "Did you mean 'tips'?" in refusal(QueriedWindow, tmp_path / "typo", "FROM spans", spans, drop="tpis")
    queried = QueriedWindow(tmp_path, "FROM spans", spans, drop=["tips", "later"])
    assert queried.rows == [{"tip": 2, "y": 3}]
    (warning,) = [note.text for note in queried.notes if note.warning]
    assert "no column 'later' yet" in warning


@pytest.mark.slow
def test_a_spelling_that_the_window_keeps_leaves_the_other_tables_alone(tmp_path):
    tables = {"shops": str(write(tmp_path / "shops.csv", "shop_id,size\n1,10\n2,20\n"))}
    query = "SELECT size FROM spans JOIN shops USING (shop_id)"
    queried = QueriedWindow(tmp_path, query, {"span-1": "ShopId\n2\n"}, tables=tables, rename={"Shop Id": "Shop Id"})
    assert queried.rows == [{"size": 20}]


@pytest.mark.slow
def test_a_lag_is_never_taken_from_a_later_span_whose_name_sorts_first(tmp_path):
    spans = {f"span-{number}": f"total\n{number}\n" for number in (8, 9, 10)}
    query = "SELECT span AS name, lag(total) OVER (ORDER BY {}) AS before FROM spans"
    cause = "span-10 would come before span-9"
    for key in ("span", "name"):
        assert cause in refusal(QueriedWindow, tmp_path / key, query.format(key), spans)
    queried = QueriedWindow(tmp_path / "until", query.format("span"), spans, until="9")
    assert cause in refusal(queried.predict, "total\n0\n", ["before"], "span-10")
    queried = QueriedWindow(tmp_path, query.format("regexp_extract(span, '[0-9]+')::BIGINT"), spans)
    assert queried.by_span("before") == [[None], [8], [9]]


@pytest.mark.slow
def test_a_column_that_only_a_star_takes_is_not_checked_unless_it_is_an_input(tmp_path):
    rows = "".join(f"{row},{row % 7},{row % 5}\n" for row in range(60))
    spans = {"span-1": "x,extra,y\n" + rows, "span-2": "x,y\n" + "".join(f"{row},{row % 5}\n" for row in range(60))}
    data = {"path": write_spans(tmp_path, spans).path, "window": 2, "query": "FROM spans", "label": "y"}

    def reasons(**features):
        return pipeline.run({"data": data, "features": features}, tmp_path / "root", "ExampleValidator").reasons

    assert "'extra' is gone" in reasons()[0]
    assert reasons(include="x") == []


@pytest.mark.slow
def test_a_row_keeps_its_split_as_the_window_moves(tmp_path):
    rows = ["".join(f"{row % 2},{row * day % 3}\n" for row in range(300)) for day in (1, 2, 3)]
    spans = {f"span-{day}": f"x,y\n{text}" for day, text in enumerate(rows)}
    last_spans = []
    for window in (2, 3):
        folder = tmp_path / str(window)
        queried = QueriedWindow(folder, "FROM spans", spans, {"train": 0.8}, window=window)
        last_spans.append([(folder / "out" / path).read_bytes() for path in queried.window.spans[-1].shards])
    assert last_spans[0] == last_spans[1] and len(last_spans[0]) == 3


@pytest.mark.slow
def test_rows_that_come_from_no_one_span_are_converted_with_a_note(tmp_path):
    queried = QueriedWindow(tmp_path, "SELECT DISTINCT shop FROM spans ORDER BY shop")
    assert queried.rows == [{"shop": "a"}, {"shop": "b"}] and queried.by_span("shop") == [[], [], []]
    assert any("labels are not checked" in note.text for note in queried.notes)


@pytest.mark.slow
def test_a_mistyped_time_is_refused_with_its_span(tmp_path):
    spans = {f"span-{day}": "t,y\n" + f"{day},1\n" * 50 for day in (1, 2, 3)}
    spans["span-2"] += "2000,1\n"
    message = refusal(QueriedWindow, tmp_path, "FROM spans", spans, {"time": "t", "test_last": "1"})
    assert "The test split has only 1 row" in message and "in span span-2" in message


@pytest.mark.parametrize(
    ("file", "text", "name", "past", "is_warned"),
    [
        ("2026-03-04.csv", "x\n1\n", "2026-03-04", ["2026-03-02", "2026-03-03"], False),
        ("orders_20260304.csv.txt", "x\n1\n", "2026-03-04", ["2026-03-02", "2026-03-03"], False),
        ("2026-03-02/part-0.csv", "x\n1\n", "2026-03-02", ["2026-03-01"], False),
        ("2026-03-06.csv", "x\n1\n", "2026-03-06", ["2026-03-02", "2026-03-03"], True),
        ("tomorrow_2.csv", "x\n1\n", "2026-03-04", ["2026-03-02", "2026-03-03"], False),
        ("2026-03-02 (1).csv", "x\n1\n", "2026-03-02", ["2026-03-01"], False),
        ("copy.csv", DAYS["2026-03-03"], "2026-03-03", ["2026-03-01", "2026-03-02"], False),
    ],
)
def test_the_past_is_the_window_before_the_new_span(tmp_path, file, text, name, past, is_warned):
    new = find_past(write_spans(tmp_path, DAYS, window=2), [str(write(tmp_path / "new" / file, text))])
    assert (new.name, [span.name for span in new.past.spans]) == (name, past)
    assert any(note.warning for note in new.past.notes) == is_warned


@pytest.mark.parametrize("file", ["2026-03-03.csv", "a_20260303.csv", "new.csv"])
def test_a_new_span_is_named_as_the_others_are_so_that_it_sorts_after_them(tmp_path, file):
    data = write_spans(tmp_path, {"log_20260301": "x\n10\n", "log_20260302": "x\n20\n"})
    assert find_past(data, [str(write(tmp_path / file, "x\n1\n"))]).name == "log_20260303"


def test_an_unnamed_file_follows_the_runs_last_span(tmp_path):
    data = write_spans(tmp_path, {f"part_0{number}": f"x\n{number}0\n" for number in (7, 8, 9)}, until="8")
    new = find_past(data, [str(write(tmp_path / "new.csv", "x\n1\n"))])
    assert (new.name, [span.name for span in new.past.spans]) == ("part_09", ["part_07", "part_08"])


def test_several_spans_have_no_name_and_the_first_has_no_past(tmp_path):
    data = write_spans(tmp_path, DAYS)
    paths = [str(tmp_path / "in" / f"{day}.csv") for day in DAYS]
    new = find_past(data, paths[1:])
    assert (new.name, [span.name for span in new.past.spans]) == ("", ["2026-03-01"])
    assert "has no span before" in refusal(find_past, data, paths[:1])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"tables": {"Spans": "a.csv"}}, "Take it out of tables"),
        ({"database": "sqlite:///a.db"}, "window cannot go with database"),
        ({"query": "SELECT 1"}, "Select its rows FROM spans"),
    ],
)
def test_a_query_must_leave_spans_to_the_window_and_use_it(tmp_path, data, cause):
    assert cause in refusal(QueriedWindow, tmp_path, **{"query": "FROM spans", **data})
