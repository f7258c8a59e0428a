"""A window of days through the whole graph: broken days, mended ones, and what is serving meanwhile."""

import functools

import numpy as np
import pandas
import pytest

from rowmill import pipeline
from rowmill.components.formats.anomalies import AnomalyReport
from rowmill.components.formats.evaluation import Evaluation
from rowmill.components.formats.pushed import find_serving_version
from support import cached

FAULTS = {
    "'distance' seems to have changed units": lambda rows: rows.assign(distance=rows["distance"] * 1609),
    "'wind' is empty in all 300 rows": lambda rows: rows.assign(wind=None),
    "there are 30 rows, against a usual 300": lambda rows: rows.head(30),
    "rank correlation": lambda rows: rows.assign(hours=rows["hours"].to_numpy()[::-1]),
}


class Days:
    def __init__(self, folder, **split):
        self.folder, self.split = folder, split
        (folder / "days").mkdir()
        for day in range(1, 5):
            self.write(day)

    def write(self, day, change=lambda rows: rows):
        random = np.random.default_rng(day)
        rows = pandas.DataFrame(
            {"distance": random.integers(100, 2000, 300), "wind": random.normal(20, 8, 300).round(1)}
        )
        hours = rows["distance"] / 500 + rows["wind"] / 20 + random.normal(0, 0.2, 300)
        name = f"2026-03-{day:02}"
        change(rows.assign(on=name, hours=hours.round(2))).to_csv(self.folder / "days" / f"{name}.csv", index=False)

    def run(self, *settings):
        config = {
            "name": "trips",
            "data": {"path": self.folder / "days", "window": 4, "label": "hours"},
            "split": self.split,
            "features": {"exclude": ["on"]},
            "model": {"type": "linear"},
            "train": {"epochs": 6, "learning_rate": 0.03},
        }
        return pipeline.run(pipeline.load_config(config, settings), self.folder / "root")

    @property
    def version(self):
        return find_serving_version(str(self.folder / "root" / "trips" / "serving")).number


def evaluation(run):
    return Evaluation.load(run.paths["evaluation"])


@pytest.mark.slow
@pytest.mark.ci
def test_each_broken_day_is_refused_until_it_is_mended(tmp_path):
    days = Days(tmp_path)
    assert days.run().status == "succeeded"
    for cause, change in FAULTS.items():
        days.write(5, change)
        run = days.run()
        assert (run.status, days.version) == ("rejected", 1)
        assert "span 2026-03-05" in run.reasons[0] and cause in run.reasons[0]
        assert (
            "`data.skip_spans: [2026-03-05]`" in run.reasons[1]
            and "`evaluate.accept_spans: [2026-03-05]`" in run.reasons[1]
        )
    days.write(5)
    mended = days.run()
    assert (mended.status, days.version) == ("succeeded", 2)
    for checks in (AnomalyReport.load(mended.paths["anomalies"]).spans, evaluation(mended).spans):
        assert [check.status for check in checks] == ["known", "known", "known", "passed"]
    assert (evaluation(mended).comparison.rows, evaluation(mended).comparison.is_unseen) == (mended.rows["test"], True)
    assert len(cached(again := days.run())) == len(again.steps)


@pytest.mark.slow
def test_a_refused_day_does_not_slip_in_and_may_be_skipped_or_accepted(tmp_path):
    days = Days(tmp_path)
    run = functools.partial(days.run, "split.train=0.8")  # At random, so that the seed counts.
    run()
    days.write(5, FAULTS["rank correlation"])
    days.write(6)
    assert "span 2026-03-05" in run().reasons[0]
    assert (run("data.skip_spans=[2026-03-05]").status, days.version) == ("succeeded", 2)
    accepted = run("evaluate.accept_spans=[2026-03-05]", "evaluate.max_drop=1")
    assert (accepted.status, days.version) == ("succeeded", 3)
    assert [check.status for check in evaluation(accepted).spans] == ["known", "known", "accepted", "known"]
    resplit = run("split.seed=1", "export.push=false")
    assert not evaluation(resplit).comparison.is_unseen
    untrained = run("train.learning_rate=1e-9")
    assert (
        "and chance explains up to" in untrained.reasons[0]
        and "does not outperform always predicting" in untrained.reasons[1]
    )
    assert days.version == 3


@pytest.mark.slow
def test_a_split_by_time_rolls_and_a_past_day_is_repeated_and_not_pushed(tmp_path):
    days = Days(tmp_path, time="on", eval_last="1d", test_last="1d")
    first = days.run()
    days.write(5)
    second = days.run()
    assert (second.status, evaluation(second).comparison.rows, days.version) == ("succeeded", 300, 2)
    repeated = days.run("data.until=2026-03-04")
    assert (repeated.status, repeated.hashes, days.version) == ("succeeded", first.hashes, 2)
    assert "pushed" not in days.run("data.until=2026-03-04", "train.seed=1").paths and days.version == 2
    days.write(6, FAULTS["rank correlation"])
    assert "span 2026-03-06" in days.run().reasons[0]
