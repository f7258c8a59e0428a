"""Frames become Parquet files that hold what the frames mean."""

import datetime
import decimal
import io
import uuid

import numpy as np
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowmill.components.tables.frames import ArrowFrame
from support import refusal

NOON, UTC = datetime.datetime(2024, 1, 31, 12), datetime.timezone.utc


def written(frame):
    ArrowFrame.of(frame).write(file := io.BytesIO())
    return file.getvalue()


def read_back(frame):
    return pq.read_table(pa.BufferReader(written(frame))).to_pydict()


def objects(*cells):
    column = np.empty(len(cells), object)
    for at, cell in enumerate(cells):
        column[at] = cell
    return pandas.Series(column, dtype=object)


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (pandas.Series([1.5, np.nan]), [1.5, None]),
        (pandas.Series([1.5, np.nan], dtype="float16"), [1.5, None]),
        (pandas.Series([2**62 + 1, None], dtype=object).astype("Int64"), [2**62 + 1, None]),
        (pandas.Series([2**63 + 1], dtype="uint64"), [2**63 + 1]),
        (pandas.Series([True, None], dtype="boolean"), [True, None]),
        (pandas.Series(["a", None], dtype="string"), ["a", None]),
        (pandas.Series(["a", None], dtype="string[pyarrow]"), ["a", None]),
        (pandas.Series([1, None], dtype="int32[pyarrow]"), [1, None]),
        (pandas.Series([0, 3.0], dtype="Sparse[float]"), [0, 3]),
        (pandas.Series(pandas.Categorical(["b", None], ["c", "b"])), ["b", None]),
        (pandas.Series(pandas.Categorical([1, "a"])), ["1", "a"]),
        (pandas.Series(pandas.Categorical([None, None])), [None, None]),
        (pandas.Series(pandas.cut([1, 7, 99], [0, 5, 10])), ["(0, 5]", "(5, 10]", None]),
        (pandas.Series(pandas.PeriodIndex(["2024-02", None], freq="M")), [datetime.datetime(2024, 2, 1), None]),
        (pandas.Series([NOON]).dt.tz_localize("Asia/Tokyo"), [datetime.datetime(2024, 1, 31, 3, tzinfo=UTC)]),
        (pandas.Series([pandas.Timestamp(1)]), [pandas.Timestamp(1)]),
        (pandas.Series(pandas.to_timedelta(["90s", None])), [datetime.timedelta(seconds=90), None]),
        (objects("a", np.nan, None, pandas.NA), ["a", None, None, None]),
        (objects(True, np.nan), [True, None]),
        (objects(2**62 + 1, np.nan), [2**62 + 1, None]),
        (objects(2, True, None), [2, 1, None]),
        (objects(10**30, 1), [str(10**30), "1"]),
        (objects(1, 2.5, decimal.Decimal("0.5"), pandas.NA), [1, 2.5, 0.5, None]),
        (objects(decimal.Decimal("0.10"), None), [decimal.Decimal("0.10"), None]),
        (objects(NOON.date(), NOON), [NOON.replace(hour=0), NOON]),
        (objects(NOON.date(), None), [NOON.date(), None]),
        (objects(uuid.UUID(int=1)), [str(uuid.UUID(int=1))]),
        (objects(None, None), [None, None]),
        (objects(["a", "b"], [], np.nan, ("c",)), [["a", "b"], [], None, ["c"]]),
        (objects({"b", "a", "c"}, None), [["a", "b", "c"], None]),
        (objects(np.array([1.0, 2]), [3, 4.5], None), [[1, 2], [3, 4.5], None]),
        (objects(np.array([1, 2]), np.array([0.5])), [[1, 2], [0.5]]),
        (objects([[1, 2], [3, 4]]), [[1, 2, 3, 4]]),
        (objects(np.eye(2), None), [[1, 0, 0, 1], None]),
        (objects({"a": 1, "b": {"c": "x"}}, None), [{"a": 1, "b": {"c": "x"}}, {"a": None, "b": {"c": None}}]),
    ],
)
def test_pandas_cells_keep_their_meaning(cells, wanted):
    assert read_back(cells.to_frame("x")) == {"x": wanted}


@pytest.mark.parametrize(
    "cells",
    [
        polars.Series(["a text that is too long to lie inside a view", None]),
        polars.Series([b"ab", None]),
        polars.Series(["b", None, "a"], dtype=polars.Categorical),
        polars.Series(["b", None], dtype=polars.Enum(["a", "b"])),
        polars.Series([["a", "b"], None, []]),
        polars.Series([["a"], None], dtype=polars.List(polars.Categorical)),
        polars.Series([[1.0, 2.0], None, [3.0, 4.0]], dtype=polars.Array(polars.Float32, 2)),
        polars.Series([[0, 1], [2, 3], [4, 5]], dtype=polars.Array(polars.Int8, 2))[1:],
        polars.Series([{"a": "x", "b": 1}]),
        polars.Series([1, None], dtype=polars.Int128),
        polars.Series([NOON.replace(tzinfo=UTC)]),
        polars.Series([NOON.time(), None]),
        polars.Series([datetime.timedelta(seconds=90)]),
        polars.Series([decimal.Decimal("0.10")]),
        polars.Series([None, None]),
    ],
    ids=lambda cells: str(cells.dtype),
)
def test_polars_cells_keep_their_meaning(cells):
    assert read_back(cells.to_frame("x")) == {"x": cells.to_list()}


def test_the_bytes_follow_from_the_names_and_cells_alone():
    cells = {"n": list(range(3000)), "kind": ["a", "b", None] * 1000, "tags": [["p"], [], ["q", "p"]] * 1000}
    table, frame = pa.table(cells), pandas.DataFrame(cells)
    longer = pa.concat_tables([table[:7], table]).combine_chunks()
    alike = [table.to_batches()[0], pa.concat_tables([table[:1234], table[1234:]]), longer[7:]]
    alike += [polars.DataFrame(cells), polars.DataFrame(cells).cast({"kind": polars.Categorical})]
    assert {written(one) for one in alike} == {written(table)}
    alike = [frame.astype({"kind": "category"}), frame.set_axis(range(6000, 0, -2)), frame.astype({"n": "Int64"})]
    alike += [pa.Table.from_pandas(frame.set_axis([5] * 3000)), pandas.read_parquet(io.BytesIO(written(frame)))]
    assert {written(one) for one in alike} == {written(frame)}
    assert written(frame.replace({"n": {2999: 0}})) != written(frame)


def test_an_index_is_a_column_if_it_has_a_name_or_holds_times():
    frame = pandas.DataFrame({"shop": ["a", "b"], "week": [1, 2], "y": [3, 4]})
    assert read_back(frame.set_index(["shop", "week"])) == frame.to_dict("list")
    assert read_back(frame.set_index("shop", drop=False)) == frame.to_dict("list")
    assert list(read_back(frame.groupby("shop")[["y"]].rolling(1).sum())) == ["shop", "y"]
    assert read_back(frame.set_axis(pandas.DatetimeIndex([NOON] * 2)))["index"] == [NOON] * 2
    assert "read as the column 'shop'" in ArrowFrame.of(frame.set_index("shop")).notes[0].text
    unnamed = ArrowFrame.of(frame.set_axis(["p", "q"]))
    assert list(unnamed.columns) == list(frame) and "has no name, so it is left out" in unnamed.notes[0].text
    assert not ArrowFrame.of(frame[::-1]).notes


def test_names_become_text_and_each_comes_once():
    assert list(read_back(pandas.DataFrame([[1, 2]]))) == ["0", "1"]
    levels = pandas.MultiIndex.from_tuples([("y", ""), ("price", "mean"), ("price", 2024)])
    assert list(read_back(pandas.DataFrame([[1, 2, 3]], columns=levels))) == ["y", "price.mean", "price.2024"]
    for twice in (pandas.DataFrame([[1, 2]], columns=[1, "1"]), pa.table([[1], [2]], ["1", "1"])):
        assert "2 columns named '1'. Rename" in refusal(ArrowFrame.of, twice)


@pytest.mark.parametrize(
    ("cells", "known", "wanted"),
    [
        ([1.0, None, 2.5], ["x", "2.0"], ["1.0", None, "2.5"]),
        ([1.0, None, 2.5], ["2", "2.5"], [1.0, None, 2.5]),
        ([True, None], ["False", "maybe"], ["True", None]),
        ([True], ["true", "1.0"], [True]),
        ([NOON.replace(hour=0), None], ["2023-12-01"], ["2024-01-31", None]),
    ],
)
def test_values_are_spelled_as_pandas_does_for_a_model_that_learned_them_so(cells, known, wanted):
    (frame := ArrowFrame.of(pandas.DataFrame({"x": cells}))).format_as_trained("x", known)
    assert frame.columns["x"].to_pylist() == wanted


def test_text_among_other_cells_makes_all_text_with_a_warning():
    frame = objects(1, "B", None, 2.5).to_frame("grade")
    assert read_back(frame) == {"grade": ["1", "B", None, "2.5"]}
    (note,) = ArrowFrame.of(frame).notes
    assert note.warning and "'grade' mixes float, int, str" in note.text


@pytest.mark.parametrize(
    "cells",
    [
        *(objects("a", ["b"]), objects("a", b"b"), objects(object()), objects([1, "a"]), objects(1, [2])),
        *(objects(NOON, NOON.replace(tzinfo=UTC)), objects(NOON, 5), pandas.Series([1j]), objects("\ud800")),
        polars.Series([object()], dtype=polars.Object),
    ],
)
def test_a_column_that_cannot_be_stored_is_named_unless_it_is_not_read(cells):
    frame = cells.to_frame("odd")
    assert "column 'odd' cannot be stored" in (said := refusal(ArrowFrame.of, frame)) and "Drop it, or convert" in said
    assert ArrowFrame.of(frame, dropped=["ODD"]).columns["odd"].to_pylist() == [None] * len(cells)
    assert not ArrowFrame.of(frame, is_needed=lambda name: False).columns
