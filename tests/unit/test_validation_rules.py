"""The rules that the checks of a span and those of rows to predict share."""

import numpy as np
import pyarrow as pa
import pytest

from rowmill.components.inference.bad_rows import insert_bad_rows
from rowmill.components.records.features import Feature
from rowmill.components.tables.table import BadRow
from rowmill.components.validation.chance import is_fewer_than_chance
from rowmill.components.validation.checks import check_span_values
from rowmill.components.validation.counts import ColumnCounts
from rowmill.components.validation.missing import check_missing_cells, check_went_empty
from rowmill.components.validation.profiles import ColumnProfile, TableProfile


@pytest.mark.parametrize(
    ("usual_missing", "rows", "is_found"),
    [(0.0, 1, False), (0.0, 2, True), (0.5, 20, False), (0.5, 30, True), (0.95, 200, False), (0.95, 400, True)],
)
def test_a_span_and_rows_to_predict_go_empty_by_one_rule(usual_missing, rows, is_found):
    usual = ColumnProfile(Feature("x", "float"), usual_missing)
    span = TableProfile(rows, {"x": ColumnProfile(usual.feature, 1.0)})
    assert bool(check_went_empty("x", span, [TableProfile(rows, {"x": usual})])) == is_found
    assert bool(check_missing_cells(usual, ColumnCounts(cells=rows))) == is_found


def text(count, **shares):
    feature = Feature("x", "text")
    return ColumnProfile(feature, 0.0, kind="text", count=count, text_shares=shares, distinct=len(shares))


@pytest.mark.parametrize(
    ("step", "count", "is_found"), [(0.1, 10, True), (0.6, 10, False), (0.6, 99, True), (1, 9999, False)]
)
def test_new_categories_count_only_beyond_their_usual_change(step, count, is_found):
    baseline = [text(count, a=step, b=1 - step), text(count, c=step, b=1 - step)] * 2
    problem = check_span_values(text(count, y=0.5, z=0.5), baseline, baseline)
    assert ("has other values than before" in problem) == is_found


@pytest.mark.parametrize(("count", "is_found"), [(100, False), (150, True)])
def test_a_column_is_constant_only_beyond_chance(count, is_found):
    baseline = [text(count, a=0.9, b=0.1)] * 4
    assert ("in every row" in check_span_values(text(count, a=1.0), baseline, baseline)) == is_found


def test_a_few_rows_may_be_fewer_by_chance():
    assert is_fewer_than_chance(1, 11) and is_fewer_than_chance(40, 400)
    assert not (is_fewer_than_chance(1, 9) or is_fewer_than_chance(400, 400))


@pytest.mark.parametrize(
    ("kind", "value", "shown"),
    [
        ("float", 18000.0, "18000"),
        ("float", -1e-15, "0"),
        ("integer", 2**60 + 1, str(2**60 + 1)),
        ("date", 86_400.0, "1970-01-02"),
        ("date", 90_000.0, "1970-01-02 01:00:00"),
        ("time", 3_660.0, "01:01:00"),
    ],
)
def test_values_are_shown_by_their_type(kind, value, shown):
    assert ColumnProfile(Feature("x", kind), 0.0).format(value) == shown


def test_bad_rows_are_put_back_in_order_with_their_reasons():
    bad = [BadRow("in/a.csv", line, "it is odd", "") for line in (9, 1)]
    columns = insert_bad_rows([pa.array(["p", "q"]), pa.array([1, 2])], np.array([2, 3]), bad, [9, 1], [["z"], [None]])
    assert [column.to_pylist() for column in columns] == [
        [None, "p", "q", "z"],
        [None, 1, 2, None],
        ["a.csv, line 1: it is odd", None, None, "a.csv, line 9: it is odd"],
    ]


@pytest.mark.parametrize(("value", "shown"), [(3600.0, "01:00:00"), (1.7e9, "1700000000"), (np.inf, "inf")])
def test_a_time_is_shown_as_a_clock_only_within_a_day(value, shown):
    assert ColumnProfile(Feature("at", "time"), 0.0).format(value) == shown
