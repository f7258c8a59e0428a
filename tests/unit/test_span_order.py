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
        (["2026-03-01.csv.tmp"], "only hidden, unfinished or side files: 2026-03-01.csv.tmp"),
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


def test_a_wildcard_after_a_number_takes_no_files_of_a_later_span(window, tmp_path):
    first, _ = window(["part-1.csv", "part-10.csv"], "part-{SPAN}*.csv").spans
    assert first.files == [f"{tmp_path}/in/part-1.csv"]


def test_keys_that_need_a_window_say_so(tmp_path):
    assert "need window" in refusal(load_config, {"data": {"path": "in/{SPAN}"}})
    assert "need window" in refusal(load_config, {"data": {"path": "in", "until": 3}})
    config = load_config({"data": {"path": write(tmp_path / "1.csv", "a\n1\n"), "window": 3}})
    assert "is one file" in refusal(list_window, config.data)
    assert load_config({"data": {"path": "sales/span-{SPAN}", "window": 3, "label": "y"}}).resolved_name == "sales-y"


def test_a_time_keeps_its_leading_zero_in_the_spans_number():
    earlier, later = span_keys(["s_20260303_101000", "s_20260304_095900"])
    assert (earlier.number, later.number) == (20515101000, 20516095900)


DAYS = [(2025, 12, 31), (2026, 1, 2), (2026, 1, 10), (2026, 10, 1)]


@pytest.mark.parametrize(
    ("layout", "path"),
    [
        ("year={0}/month={1}/day={2}/a.csv", "year={YYYY}/month={MM}/day={DD}"),
        ("{0}/{1}/{2}.csv", "{YYYY}/{MM}/{DD}.csv"),
        ("month={1}/{0}{1:02}{2:02}.csv", "month={MM}/{YYYY}{MM}{DD}.csv"),
        ("year={0}/month={1}/day={2}/a.csv", ""),
        ("year={0}/month={1:02}/day={2:02}/hour=05/a.csv", "**/*.csv"),
        ("_year={0}/_month={1}/_day={2}/a.csv", "*/*/*/a.csv"),
        ("day={2}/month={1}/year={0}/a.csv", ""),
        ("{0}/{1}/{2}/a.csv", ""),
        ("month={0}-{1:02}/dt={0}-{1:02}-{2:02}/a.csv", ""),
        ("year={0}/region=north/month={1}/day={2}/a.csv", ""),
    ],
)
def test_each_day_of_a_lake_is_a_span_padded_or_not(window, tmp_path, layout, path):
    paths = [layout.format(*day) for day in DAYS]
    listing = window(paths, path)
    assert [span.key.day for span in listing.spans] == ["2025-12-31", "2026-01-02", "2026-01-10", "2026-10-01"]
    assert [span.files for span in listing.spans] == [[f"{tmp_path}/in/{path}"] for path in paths]


@pytest.mark.parametrize(
    ("folders", "path", "expected"),
    [
        (["year=2025/month=12/shop=3", "year=2026/month=2/shop=1"], "", ["2025-12", "2026-02"]),
        (["year=2026/week=9", "year=2026/week=10"], "", ["2026-week-9", "2026-week-10"]),
        (["year=2025/shop=3", "year=2026/shop=1"], "", ["year=2025", "year=2026"]),
        (["year=2026/month=1/day=9", "year=2026/month=1/day=10"], "year=2026", ["2026-01-09", "2026-01-10"]),
        (["dt=2026-03-01/hour=1", "dt=2026-03-01/hour=2"], "", ["dt=2026-03-01"]),
        (["batch=9/dt=2026-03-01", "batch=9/dt=2026-03-02", "batch=10/dt=2026-03-03"], "", ["batch=9", "batch=10"]),
        (["span-9/2026-03-01", "span-9/2026-03-02"], "", ["span-9"]),
        (["r=n/dt=2026-03-01T05", "r=s/dt=2026-03-01T06"], "", ["dt=2026-03-01T05", "dt=2026-03-01T06"]),
        (["2026/1/run_20260301", "2026/2/run_20260301"], "", ["2026-01", "2026-02"]),
        (["2026/1", "2026/13"], "2026", ["1", "13"]),
    ],
)
def test_nested_folders_are_spans_only_as_far_as_they_name_a_period(window, folders, path, expected):
    assert names(window([f"{folder}/a.csv" for folder in folders], path)) == expected


def test_a_day_has_the_files_of_all_partitions_above_it(window, tmp_path):
    paths = [f"region={region}/dt=2026-03-0{day}/a.csv" for day in (1, 2) for region in ("north", "south")]
    (span,) = window(paths, window=1).spans
    assert span.files == [f"{tmp_path}/in/{path}" for path in paths[2:]]
    (span,) = window(paths, "region=n*/*", window=1).spans
    assert span.files == [f"{tmp_path}/in/{paths[2]}"]


def test_numbered_partitions_above_the_same_dates_need_a_pattern(window):
    paths = [f"shop={shop}/dt=2026-03-0{day}/a.csv" for day in (1, 2) for shop in (1, 2)]
    assert "such as shop=*/dt={YYYY}-{MM}-{DD} or shop={SPAN}" in refusal(window, paths)
    assert names(window(paths, "shop=*/dt={YYYY}-{MM}-{DD}")) == ["2026-03-01", "2026-03-02"]
    assert names(window(paths, "shop={SPAN}")) == ["1", "2"]


def test_a_recursive_glob_reaches_all_of_a_spans_files(window):
    (span,) = window(["span-1/a.csv", "span-1/more/b.csv", "span-1/c.tsv"], "**/*.csv").spans
    assert [path.rpartition("/")[2] for path in span.files] == ["a.csv", "b.csv"]


def test_data_that_a_pattern_leaves_out_is_named(window):
    listing = window(["2026/3/1/a.csv", "2026/3/1/a.csv.md5", "2026/3/2nd/a.csv"], "{YYYY}/{MM}/{DD}")
    skipped, misfit = listing.skipped
    assert "2026/3/1/a.csv.md5" in skipped.text
    assert misfit.warning and "No span has 2026/3/2nd/a.csv" in misfit.text


def test_a_partition_with_no_day_is_refused_until_it_is_skipped(window):
    paths = ["year=2026/month=3/day=1/a.csv", "year=__HIVE_DEFAULT_PARTITION__/month=3/day=1/a.csv"]
    assert "'year=__HIVE_DEFAULT_PARTITION__' has no date" in refusal(window, paths)
    assert names(window(paths, skip_spans=["year=__HIVE_DEFAULT_PARTITION__"])) == ["2026-03-01"]
