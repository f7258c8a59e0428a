"""Which spans a folder has, their order, and which of them are in the window."""

import pytest

from rowmill.components.example_gen.window.listing import list_window
from rowmill.components.example_gen.window.order import span_keys
from rowmill.pipeline import load_config
from support import refusal, write


@pytest.fixture
def window(tmp_path):
    def listed(names, path="", **data):
        for name in names:
            write(tmp_path / "in" / name, "a\n1\n")
        return list_window(load_config({"data": {"path": f"{tmp_path}/in/{path}", "window": "all", **data}}).data)

    return listed


def names(found):
    return [span.name for span in found.spans]


def warnings(found):
    return [note.text for note in found.notes if note.warning]


@pytest.mark.parametrize(
    "in_order",
    [
        ["2026-02-28.csv", "2026-03-01.csv.gz", "2026-03-02.tsv"],
        ["dt=2025-12-31/part-1.csv", "dt=2026-01-01/part-0.csv"],
        ["span-9/a.csv", "span-10/a.csv", "span-11.csv"],
        ["sales_20251231.csv", "sales_20260101_fixed.csv"],
        ["2026-3-9.csv", "2026-3-10.csv"],
        ["31.12.2025.csv", "01.01.2026.csv"],
        ["12-31-2025.csv", "01-01-2026.csv"],
        ["2026-03-01T23.csv", "2026-03-02T00.csv", "2026-03-02T01.csv"],
        ["2026030123.csv", "2026030200.csv"],
        ["12-2025.csv", "01-2026.csv"],
        ["week-52-2025.csv", "week-1-2026.csv"],
        ["v2_2025-12-31.csv", "v1_2026-01-01.csv"],
    ],
)
def test_spans_go_by_the_date_or_number_in_their_names(window, in_order):
    found = window(in_order)
    assert [span.path.rpartition("/in/")[2] for span in found.spans] == [name.split("/")[0] for name in in_order]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["1.csv", "lookup.csv"], "'lookup' has no date or number"),
        (["01-02-2026.csv", "02-01-2026.csv"], "could be day-first or month-first"),
        (["30-Jan-2026.csv", "01-Feb-2026.csv"], "do not show which span comes first"),
        (["31-01-26.csv", "01-02-26.csv"], "an order that is not clear"),
        (["2026-03-01.csv", "2026-03-01_fixed.csv"], "are the same span"),
        (["2026-03-01.csv", "2026-03-02.csv", "2026-03-02 (1).csv"], "'2026-03-02 (1)' is not named like the other"),
        (["2026-03-01.csv.tmp"], "holds no finished span"),
    ],
)
def test_names_that_show_no_order_are_refused(window, given, message):
    assert message in refusal(window, given)


def test_the_config_settles_an_order_or_skips_what_has_none(window):
    given = ["01-02-2026.csv", "02-01-2026.csv", "lookup.csv"]
    assert names(window(given, date_order="dmy", skip_spans="lookup.csv")) == ["02-01-2026", "01-02-2026"]


def test_the_window_is_the_last_spans_up_to_until(window):
    days = [f"dt=2026-03-0{day}/a.csv" for day in range(1, 7)]
    assert names(window([*days, "dt=2026-03-07.part/a.csv"], window=2)) == ["dt=2026-03-05", "dt=2026-03-06"]
    assert names(window(days, window=2, until="2026-03-03")) == ["dt=2026-03-02", "dt=2026-03-03"]
    assert names(window(days, window=2, until="dt=2026-03-01")) == ["dt=2026-03-01"]
    assert "has no span '2026-04-01'. Its newest are dt=2026-03-06" in refusal(window, days, until="2026-04-01")


def test_a_skipped_span_makes_room_for_an_older_one_and_is_not_missing(window):
    found = window([f"2026-03-0{day}.csv" for day in range(1, 5)], window=3, skip_spans=["2026-03-03"])
    assert names(found) == ["2026-03-01", "2026-03-02", "2026-03-04"]
    assert not warnings(found) and found.notes[1].text == "Left out 2026-03-03 (data.skip_spans)."


@pytest.mark.parametrize(
    ("stems", "missing"),
    [
        (["2026-02-27", "2026-03-02"], "2026-02-28, 2026-03-01"),
        (["2026-03-02", "2026-03-09", "2026-03-23"], "2026-03-16"),
        (["2025-11", "2025-12", "2026-02"], "2026-01"),
        (["span-8", "span-9", "span-11"], "10"),
        (["2026-01-31", "2026-02-28", "2026-03-31"], None),
        (["1772323200", "1772409655", "1772496001"], None),
    ],
)
def test_a_gap_in_the_window_is_reported(window, stems, missing):
    found = window([f"{stem}.csv" for stem in stems])
    assert warnings(found) == ([f"The window has no span for {missing}."] if missing else [])


def test_tfx_patterns_take_the_latest_version_of_each_span(window):
    given = ["span-9/ver-1/a.csv", "span-9/ver-2/a.csv", "span-9/ver-10/a.csv", "span-10/ver-1/a.csv", "span-x/b.csv"]
    found = window(given, "span-{SPAN}/ver-{VERSION}/*.csv")
    assert [(span.key.number, span.version) for span in found.spans] == [(9, 10), (10, 1)]
    assert found.spans[0].path.endswith("span-9/ver-10/*.csv")


def test_a_dated_pattern_numbers_its_spans_as_tfx_does(window):
    from tfx.components.example_gen.utils import date_to_span_number

    found = window(["2026/03/01/a.csv", "2026/02/28/a.csv", "2026/02/28/b.csv"], "{YYYY}/{MM}/{DD}")
    assert names(found) == ["2026-02-28", "2026-03-01"]
    assert found.spans[1].key.number == date_to_span_number(2026, 3, 1)


def test_a_width_and_a_glob_narrow_the_spans(window):
    given = ["a-01.csv", "a-02.csv", "a-003.csv", "b-04.csv"]
    assert names(window(given, "a-{SPAN:2}.csv")) == ["1", "2"]
    assert names(window(given, "a-*.csv")) == ["a-01", "a-02", "a-003"]


def test_keys_that_need_a_window_say_so(tmp_path):
    assert "need window" in refusal(load_config, {"data": {"path": "in/{SPAN}"}})
    assert "need window" in refusal(load_config, {"data": {"path": "in", "until": 3}})
    config = load_config({"data": {"path": write(tmp_path / "1.csv", "a\n1\n"), "window": 3}})
    assert "is one file" in refusal(list_window, config.data)
    assert load_config({"data": {"path": "sales/span-{SPAN}", "window": 3, "label": "y"}}).resolved_name == "sales-y"


def test_a_time_keeps_its_leading_zero_in_the_spans_number():
    earlier, later = span_keys(["s_20260303_101000", "s_20260304_095900"])
    assert (earlier.number, later.number) == (20515101000, 20516095900)
