"""How far a column has moved, and what the validator makes of that."""

import numpy as np
import pandas
import pytest
from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatistics, Histogram

from rowmill.components.example_validator.options import ValidationOptions
from rowmill.components.example_validator.step import validate
from rowmill.components.formats.anomalies import AnomalyReport
from rowmill.components.validation.drift import measure_drift
from rowmill.components.validation.profiles import profile_table
from steps import Steps, with_warnings


def column(values):
    """The statistics of 100 rows: from each text's count, or from buckets of a low, a high and a count."""
    if isinstance(values, dict):
        count, ranks = sum(values.values()), [{"label": text, "sample_count": n} for text, n in values.items()]
        kind, own = "string_stats", {"unique": len(values), "rank_histogram": {"buckets": ranks}}
    else:
        buckets = [{"low_value": low, "high_value": high, "sample_count": n} for low, high, n in values]
        count, histogram = sum(n for *_, n in values), {"type": Histogram.QUANTILES, "buckets": buckets}
        kind, own = "num_stats", {"mean": values[0][1], "std_dev": 1, "histograms": [histogram]}
    own["common_stats"] = {"num_non_missing": count, "tot_num_values": count}
    return profile_table(
        DatasetFeatureStatistics(num_examples=100, features=[{"path": {"step": ["x"]}, kind: own}])
    ).columns["x"]


@pytest.mark.parametrize(
    ("before", "now", "distance", "how"),
    [
        ({"a": 50, "b": 30, "c": 20}, {"a": 20, "b": 50, "c": 30}, 0.3, "'a' was 50% of its values and now is 20%"),
        ({"a": 60, "b": 40}, {"c": 100}, 1, "'c' was 0% of its values and now is 100%"),
        ({"a": 100}, {"a": 75}, 0.25, "it was missing in 0% of the rows and now is in 25%"),
        ({"a": 100}, {}, 1, "it was missing in 0% of the rows and now is in 100%"),
        ({"a": 100}, [(0, 1, 100)], 1, "it has changed between numbers and text"),
        (
            [(0, 1, 50), (2, 3, 50)],
            [(2, 3, 50), (4, 5, 50)],
            0.5,
            "it had a mean of 1 and a deviation of 1, and now has a mean of 3 and a deviation of 1",
        ),
    ],
)
def test_the_distance_is_the_share_of_rows_that_moved(before, now, distance, how):
    drift = measure_drift(column(before), column(now))
    assert (drift.feature, drift.distance, drift.description) == ("x", distance, how)
    assert measure_drift(column(now), column(before)).distance == distance


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ({"a": 70, "b": 30}, {"b": 30, "a": 70}),
        ({f"a{at}": 1 for at in range(100)}, {f"b{at}": 1 for at in range(100)}),
        ([(0, 10, 100)], [(5, 15, 100)]),
    ],
    ids=["the same shares", "ids", "buckets that overlap"],
)
def test_what_proves_no_move(before, now):
    drift = measure_drift(column(before), column(now))
    assert (drift.distance, drift.sampling_noise) == (0, pytest.approx(2 * 0.02**0.5))


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """The statistics of a table, of another sample from its source, and of one that has moved."""
    random = np.random.default_rng(0)
    first, alike, moved = (
        pandas.DataFrame({"plan": random.choice(["basic", "plus", "pro"], 1200), "age": random.normal(40, 10, 1200)})
        for _ in range(3)
    )
    moved = moved.assign(age=moved["age"] + 10, plan="pro", extra=1)
    named = {"first": first.assign(old=1), "alike": alike.assign(old=1), "moved": moved}
    return {
        name: Steps.on(tmp_path_factory.mktemp(name), table.to_csv(index=False), "data.label=null").statistics()
        for name, table in named.items()
    }


@pytest.fixture
def compared(tables, tmp_path):
    def run(name, **options):
        arguments = ("", tables[name], ["train"], tables["first"], str(tmp_path), ValidationOptions(**options))
        return with_warnings(validate, *arguments)

    return run


def test_another_sample_from_the_same_source_passes(compared):
    assert compared("alike", max_drift=0.1) == compared("alike") == ([], [])


def test_drift_is_a_warning_or_with_a_limit_a_reason_to_stop(compared, tmp_path):
    (plan, age, remedy), changes = compared("moved", max_drift=0.1)
    assert plan.startswith("'plan' has drifted by 0.6") and plan.endswith("of its values and now is 100%.")
    assert "since the last accepted run: 'pro' was 3" in plan and age.startswith("'age' has drifted by 0.")
    assert remedy == "evaluate.max_drift allows 0.1. If the change is real, run once without that key."
    assert changes == ["New since the last accepted run: 'extra'.", "Gone since the last accepted run: 'old'."]
    stored = AnomalyReport.load(str(tmp_path))
    assert [anomaly.text for anomaly in stored.anomalies] == [plan, age]
    assert stored.drift["age"] == pytest.approx(0.38, abs=0.07)  # Of two normal distributions one deviation apart.
    assert compared("moved") == ([], [*changes, plan, age])
    assert compared("moved", max_drift=0.9) == ([], changes)
