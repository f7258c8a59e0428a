"""A run's query gives one row for each row of a new main table, in order."""

import pytest

from queries import SALES, STORES, Queried
from support import refusal

NEW = "day,store,id\n2024-02-01,9,7\n2024-02-01,2,8\n2024-02-02,1,6\n2024-02-02,1,6\n"
DROPPED = "In training, the query would have dropped {} of new.csv"


@pytest.mark.parametrize(
    ("query", "dropped"),
    [
        ("SELECT * FROM sales LEFT JOIN stores USING (store) WHERE y > 0 ORDER BY y LIMIT 2", None),
        ("SELECT DISTINCT id, size, ln(y) AS y FROM sales LEFT JOIN stores USING (store)", None),
        ("WITH s AS (FROM sales WHERE y IS NOT NULL) FROM s LEFT JOIN stores USING (store) USING SAMPLE 2", None),
        ("SELECT id, size, sum(y) AS y FROM sales LEFT JOIN stores USING (store) GROUP BY ALL HAVING sum(y) > 0", None),
        ("SELECT * FROM sales JOIN stores USING (store)", "1 row"),
        ("SELECT * FROM (FROM sales WHERE id < 7) JOIN stores USING (store) WHERE size < 150", "2 rows"),
        ("FROM sales LEFT JOIN stores USING (store) QUALIFY row_number() OVER (PARTITION BY store) = 1", "1 row"),
        ("FROM sales SEMI JOIN stores USING (store) LEFT JOIN stores t USING (store)", "1 row"),
    ],
)
def test_each_row_is_reached_without_its_label(tmp_path, query, dropped):
    inputs, warnings = Queried(tmp_path, query).asked(NEW, ["id", "size"])
    assert inputs == {"id": [7, 8, 6, 6], "size": [None, 200, 100, 100]}
    assert [text.partition(", by a")[0] for text in warnings] == ([DROPPED.format(dropped)] if dropped else [])


def test_a_condition_that_picks_a_match_still_picks_it(tmp_path):
    tables = {"sales": SALES, "rates": "store,kind,rate\n1,old,1\n1,new,2\n2,old,3\n2,new,4\n9,new,5\n"}
    for pick in ("AND kind = 'new'", "QUALIFY kind = min(kind) OVER (PARTITION BY id)"):
        trained = Queried(tmp_path, f"FROM sales JOIN rates USING (store) WHERE y > 0 {pick}", tables)
        assert trained.asked(NEW, ["rate"]) == ({"rate": [5, 4, 2, 2]}, [])


def test_a_multiplied_row_is_answered_once_with_a_warning(tmp_path):
    trained = Queried(
        tmp_path, "FROM sales LEFT JOIN stores USING (store)", {"sales": SALES, "stores": STORES + "2,250\n"}
    )
    inputs, (warning,) = trained.asked(NEW, ["id", "size"])
    assert inputs["id"] == [7, 8, 6, 6] and inputs["size"][1] in (200, 250)
    assert "several different rows for 1 row of new.csv, such as row 2" in warning


@pytest.mark.parametrize(
    "query",
    [
        "SELECT *, lag(y) OVER (PARTITION BY store ORDER BY day) AS last FROM sales WHERE y IS NOT NULL",
        """SELECT s.*, p.y AS last FROM sales s
           LEFT JOIN sales p ON p.store = s.store AND p.day = s.day - INTERVAL 1 DAY WHERE s.y > 0""",
        """SELECT s.id, s.y, avg(p.y) AS last FROM sales s
           LEFT JOIN sales p ON p.store = s.store AND p.day < s.day GROUP BY s.id, s.y""",
    ],
)
def test_lags_come_from_the_new_tables_own_past(tmp_path, query):
    trained = Queried(tmp_path, query)
    new = "id,store,day,y\n8,1,2024-02-02,\n7,1,2024-02-01,70\n9,2,2024-02-02,\n"
    assert trained["last"] == [20, 10, None, None, None]
    assert trained.asked(new, ["last"]) == ({"last": [70, None, None]}, [])
    assert "new.csv has no column 'y', which the query needs" in refusal(trained.asked, NEW, ["last"])


def test_new_cells_are_read_as_in_training(tmp_path):
    tables = {"t": "zip;day;n;y\n01067;13/01/2024;3;1,5\n0A067;02/01/2024;4;2,5\n"}
    trained = Queried(
        tmp_path, "SELECT zip || '!' AS zip, month(day) AS month, n::VARCHAR AS n, n // 2 AS half FROM t", tables
    )
    inputs, _ = trained.asked("zip,day,n,y\n01067,02/03/2024,5,unknown\n", ["zip", "month", "n", "half"])
    assert inputs == {"zip": ["01067!"], "month": [3], "n": ["5"], "half": [2]}
    assert trained.asked("n\n2.5\n", ["n"])[0] == {"n": ["2.5"]}


@pytest.mark.parametrize(
    ("query", "new", "message"),
    [
        ("FROM sales JOIN stores USING (store)", "id,y\n1,2\n", "has no column 'store', which the query needs"),
        ("FROM sales s, stores t WHERE s.store = t.store", NEW, "drops 1 row of new.csv, such as row 1"),
        ("SELECT size FROM stores UNION ALL SELECT y FROM sales", STORES, "stacks tables, as UNION does"),
        ("SELECT sum(y) AS size FROM sales", SALES, "sums up all rows"),
    ],
)
def test_what_cannot_be_answered_is_said(tmp_path, query, new, message):
    assert message in (said := refusal(Queried(tmp_path, query).asked, new, ["id", "size"])) and "--no-query" in said


@pytest.mark.parametrize("past", ["past p", "(FROM past) p"])
def test_a_condition_on_another_tables_label_stays(tmp_path, past):
    query = "SELECT s.id, any_value(s.y) AS y, avg(p.y) AS usual "
    query += f"FROM sales s JOIN {past} USING (store) WHERE p.y > 0 GROUP BY ALL"
    trained = Queried(tmp_path, query, {"sales": SALES, "past": "store,y\n1,10\n1,-500\n2,40\n9,7\n"})
    assert trained.asked(NEW, ["usual"]) == ({"usual": [7, 40, 10, 10]}, [])


def test_a_condition_on_the_label_still_filters_the_past_that_lags_come_from(tmp_path):
    trained = Queried(tmp_path, "SELECT *, lag(y) OVER (PARTITION BY store ORDER BY id) AS last FROM sales WHERE y > 0")
    assert trained.asked("id,store,y\n1,1,10\n2,1,-500\n3,1,\n", ["last"]) == ({"last": [None, 10, 10]}, [])


def test_a_filter_on_two_of_the_main_tables_columns_joins_nothing(tmp_path):
    trained = Queried(tmp_path, "FROM sales LEFT JOIN stores USING (store) WHERE id >= store")
    assert trained.asked(NEW, ["size"])[0] == {"size": [None, 200, 100, 100]}


def test_a_whole_row_as_a_value_has_no_hidden_number(tmp_path):
    assert {"rowmill" in row for row in Queried(tmp_path, "SELECT s::VARCHAR AS whole FROM sales s")["whole"]} == {
        False
    }


@pytest.mark.parametrize(
    "step",
    ["AS (SELECT *, sum(size) OVER () AS total FROM stores)", "AS MATERIALIZED (FROM stores)", "AS (FROM stores)"],
)
@pytest.mark.parametrize("main", ["sales", "own"])
def test_a_with_query_that_is_used_twice_does_not_need_the_label(tmp_path, step, main):
    query = f"""WITH shops {step}, own AS (FROM sales) SELECT s.*, one.size, other.size AS next FROM {main} s
        LEFT JOIN shops one USING (store) LEFT JOIN shops other ON other.store = s.store + 1
        WHERE s.id >= (SELECT min(id) FROM own) AND s.id <= (SELECT max(id) FROM own)"""
    inputs, _ = Queried(tmp_path, query).asked(NEW, ["id", "size", "next"])
    assert (inputs["size"], inputs["next"][2:]) == ([None, 200, 100, 100], [200, 200])
