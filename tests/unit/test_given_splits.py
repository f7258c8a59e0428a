"""Held-out rows that the user gives are recognised as a later period or as new groups."""

import numpy as np
import pandas
import pytest

from rowmill.components.evaluator.mistakes import periods_of
from rowmill.components.example_gen.evidence import sampling
from rowmill.components.example_gen.evidence.time_order import are_compact_dates, is_later, latest_part
from rowmill.components.formats.examples import ExamplesMetadata
from support import convert


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def given(tmp_path):
    """Converts frames as files that are named for their splits. The label is y."""

    def run(split=None, **frames):
        (tmp_path / "in").mkdir()
        for name, frame in frames.items():
            frame.to_csv(tmp_path / "in" / f"{name}.csv", index=False)
        done = convert(tmp_path / "in", tmp_path / "out", split or {}, label="y")
        done.parts = {name: pandas.DataFrame(done.split(name)) for name in done.report["splits"]}
        done.table = ExamplesMetadata.load(str(tmp_path / "out"))
        return done

    return run


def sales(random, first_day, days):
    """Ten stores' series, one after another."""
    day = pandas.Timestamp("2026-01-01") + pandas.to_timedelta(np.tile(np.arange(days) + first_day, 10), "D")
    return pandas.DataFrame({"store": np.repeat(np.arange(10), days), "day": day, "y": random.normal(size=10 * days)})


def visits(random, patients):
    """Ten rows for each, with labels that have nothing to do with the patient."""
    patient = np.repeat(patients, 10)
    return pandas.DataFrame({"patient": patient, "x": random.normal(size=len(patient))}).assign(
        y=random.integers(2, size=len(patient))
    )


def names(first, end):
    return [f"P{number:04}" for number in range(first, end)]


@pytest.mark.parametrize(
    ("train", "held_out", "expected"),
    [
        (np.arange(100), np.arange(100, 120), True),
        (np.repeat(np.arange(5), 20), np.repeat([4, 5, 6], 10), True),
        (np.r_[np.arange(100), 9999], np.r_[3, 50, np.arange(100, 200)], True),
        (np.arange(100), np.arange(0, 100, 5), False),
        (np.arange(100), np.arange(80, 120), False),
        (np.arange(100), np.arange(-20, 0), False),
        (np.zeros(100), np.zeros(20), False),
    ],
    ids=["after", "shared moment", "late arrivals", "within", "overlap", "before", "constant"],
)
def test_which_times_are_later(train, held_out, expected):
    assert is_later(train, held_out) == expected


def test_eval_never_takes_most_of_the_training_rows():
    assert latest_part(np.repeat([1.0, 2.0], [10, 90]), 100) is None


def test_undated_held_out_rows_count_as_the_first_period():
    times = np.r_[np.nan, np.arange(1, 1000)]
    assert periods_of(times, 2).tolist() == [0] * 499 + [1] * 501


def test_with_a_later_test_file_eval_is_the_end_of_the_training_file(given, random):
    done = given(train=sales(random, 0, 100), test=sales(random, 100, 10))
    assert [len(done.parts[name]) for name in ("train", "eval", "test")] == [900, 100, 100]
    assert done.parts["train"].day.max() < done.parts["eval"].day.min()
    assert (done.table.time, done.table.random_splits, done.table.group_id) == ("day", [], "")
    assert "later in 'day'" in done.notes and "from 2026-04-01 on" in done.notes


def test_later_files_stay_whole(given, random):
    done = given(train=sales(random, 0, 50), eval=sales(random, 50, 3), test=sales(random, 53, 4))
    assert [len(done.parts[name]) for name in ("train", "eval", "test")] == [500, 30, 40]
    assert done.table.split_rule == {"time": "day"}


def test_a_share_keeps_eval_random(given, random):
    done = given({"eval": 0.1}, train=sales(random, 0, 50), test=sales(random, 50, 5))
    assert (done.table.time, done.table.random_splits) == ("day", ["train", "eval"])


def test_a_column_that_holds_out_later_rows_or_new_groups(given, random):
    rows = sales(random, 0, 60).sort_values("day").assign(patient=np.repeat(names(0, 60), 10))
    done = given({"column": "part"}, rows=rows.assign(part=np.repeat(["train", "eval", "test"], [500, 50, 50])))
    assert (done.table.time, done.table.group_id) == ("day", "patient")
    assert [len(done.parts[name]) for name in ("train", "eval", "test")] == [500, 50, 50]


@pytest.mark.parametrize(
    ("patients", "group_id"),
    [(names(0, 70), "patient"), (np.arange(70), "patient"), (np.arange(70) * 997, "")],
    ids=["names", "running numbers", "numbers that may measure"],
)
def test_with_new_groups_in_the_test_file_eval_is_whole_groups(given, random, patients, group_id):
    done = given(train=visits(random, patients[:60]), test=visits(random, patients[60:]))
    train, held_out = (set(done.parts[name].patient) for name in ("train", "eval"))
    assert held_out and not train & held_out and len(done.parts["test"]) == 100
    assert (done.table.group_id, done.table.random_splits) == (group_id, [])


def test_a_number_that_the_label_follows_stays_an_input(given, random):
    rows = pandas.DataFrame({"week": np.repeat(np.arange(70), 10)})
    rows["y"] = rows.week + random.normal(size=700)
    assert given(train=rows[:600], test=rows[600:]).table.group_id == ""


def test_files_drawn_at_random_are_read_no_further(given, random, monkeypatch):
    monkeypatch.delattr(sampling.TableScanner, "times")
    monkeypatch.delattr(sampling.TableScanner, "known_shares")
    rows = sales(random, 0, 100).assign(patient=np.repeat(names(0, 200), 5), ticket=names(0, 1000))
    is_test = random.random(1000) < 0.2
    done = given(train=rows[~is_test], test=rows[is_test])
    assert (done.table.split_rule, done.table.group_id, done.table.random_splits) == ({}, "", ["train", "eval"])


def test_what_only_the_sampled_shards_of_sorted_files_show_is_not_believed(given, random, monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_VALUES_READ", 1500)  # Of each file, only the first 376 rows are sampled.
    rows = sales(random, 0, 100).sort_values("day").assign(patient=np.repeat(names(0, 100), 10))
    is_test = (random.random(1000) < 0.3) & (np.arange(1000) > 500)
    done = given(train=rows[~is_test], test=rows[is_test])
    assert (done.table.split_rule, done.table.group_id) == ({}, "")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("other", [np.inf, -np.inf, 18991231, 21000101, 20261301, 20260100])
def test_one_number_that_is_no_date_makes_a_column_no_dates(other):
    assert are_compact_dates(np.float64([19000101, 20991231]))
    assert not are_compact_dates(np.float64([20260131, other]))
