"""`data.max_age`: how old a span is, and what `init` proposes."""

import datetime
import os

import pytest
import yaml

from rowmill.components.example_gen.step import propose_max_age, why_too_old
from rowmill.pipeline import load_config
from support import refusal, rowmill_here, write


def moment(text):
    return datetime.datetime.fromisoformat(f"{text}+00:00").timestamp()


def spans(folder, names, written="2026-03-05T00:00", **data):
    for name in names:
        os.utime(write(folder / name, "x,y\n1,2.5\n2,3.5\n3,4.5\n"), (moment(written), moment(written)))
    return load_config({"data": {"path": str(folder), "window": 3, **data}}).data


@pytest.mark.parametrize(
    ("name", "newest_moment"),
    [
        ("2026-03-01.csv", "2026-03-02T00:00"),
        ("dt=2026-03-01/part-0.csv", "2026-03-02T00:00"),
        ("year=2026/month=3/day=1/a.csv", "2026-03-02T00:00"),
        ("2026-02.csv", "2026-03-01T00:00"),
        ("year=2026/month=2/a.csv", "2026-03-01T00:00"),
        ("2026-03-01T05.csv", "2026-03-02T00:00"),
        ("2026-03-05T05.csv", "2026-03-05T06:10"),
        ("span-9/a.csv", "2026-03-05T06:10"),
        ("2062-03-01.csv", "2026-03-05T06:10"),
    ],
)
def test_age_counts_from_the_end_of_the_named_period_or_else_from_the_last_write(tmp_path, name, newest_moment):
    data = spans(tmp_path, [name], written="2026-03-05T06:10", max_age="36h")
    limit = moment(newest_moment) + 36 * 3600
    assert why_too_old(data, limit) == ""
    assert "is 37.0 hours old, and data.max_age is 36h" in why_too_old(data, limit + 3600)


def test_a_skipped_span_does_not_count_and_a_window_that_was_asked_for_may_be_old(tmp_path):
    names = ["2026-03-01.csv", "2026-03-09.csv"]
    now = moment("2026-03-10T03:00")
    assert why_too_old(spans(tmp_path, names, max_age="1d"), now) == ""
    skipping = spans(tmp_path, names, max_age="1d", skip_spans=["2026-03-09"])
    assert "The newest span, 2026-03-01, is 8.1 days old" in why_too_old(skipping, now)
    assert why_too_old(spans(tmp_path, names, max_age="1d", until="2026-03-01"), now) == ""


@pytest.mark.parametrize("max_age", ["36", 36, "0h", "-1d", "2 days"])
def test_an_age_needs_a_unit(max_age):
    assert "max_age" in refusal(load_config, {"data": {"window": 3, "max_age": max_age}})


def test_an_age_needs_a_window():
    assert "needs window" in refusal(load_config, {"data": {"max_age": "36h"}})


@pytest.mark.parametrize(
    ("names", "proposal"),
    [
        (["2026-03-01"], "36h"),
        ([f"2026-03-{day:02}" for day in (*range(1, 20), 28)], "36h"),  # With an outage.
        ([f"2026-03-{day:02}" for day in range(2, 28) if day % 7 > 1], "84h"),  # Weekdays.
        (["2026-03-02", "2026-03-09", "2026-03-16"], "10d"),
        (["2026-01", "2026-02", "2026-03"], "45d"),
        (["span-1", "span-2"], None),
    ],
)
def test_the_proposal_allows_the_feeds_usual_gaps(tmp_path, names, proposal):
    assert propose_max_age(spans(tmp_path, [f"{name}.csv" for name in names])) == proposal


@pytest.mark.parametrize(("days_ago", "written"), [(1, "36h"), (100, None)])
def test_init_sets_it_for_a_live_feed_and_only_mentions_it_for_an_archive(tmp_path, days_ago, written):
    day = datetime.datetime.now(datetime.timezone.utc).date() - datetime.timedelta(days_ago)
    spans(tmp_path / "days", [f"{day}.csv"])
    rowmill_here("init", "days", "--label=y", "--set=data.window=7", cwd=tmp_path)
    text = (tmp_path / "rowmill.yaml").read_text()
    assert yaml.safe_load(text)["data"]["max_age"] == written
    assert any("max_age" in line and "36h" in line for line in text.splitlines())
