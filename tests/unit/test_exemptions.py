"""Which columns move by their nature. Every column here is named like an id, and only its values may excuse it."""

import numpy as np
import pytest
from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatistics

from rowmill.components.example_validator.exemptions import moves_by_nature
from rowmill.components.example_validator.options import ValidationOptions
from rowmill.components.example_validator.spans import check_span_profiles
from rowmill.components.formats.window import Span
from rowmill.components.records.features import Feature
from rowmill.components.statistics_gen.columns import add_fine_quantiles, describe_numbers
from rowmill.components.validation.profiles import ColumnProfile, TableProfile, profile_table

RANDOM = np.random.default_rng(0)


def column(values, name="price_index"):
    ordered = np.sort(np.asarray(values, float))
    described = describe_numbers(Feature(name, "integer"), ordered, len(ordered))
    add_fine_quantiles(described, ordered)
    return profile_table(
        DatasetFeatureStatistics(num_examples=len(ordered), features=[described]), {name: "integer"}
    ).columns[name]


def between(low, high, rows=300):
    return RANDOM.integers(low, high + 1, rows)


def moves(*spans):
    return moves_by_nature([column(values) for values in spans], len(spans[-1]))


COUNTERS = {
    "row numbers that start again": [np.arange(300) + 5000, np.arange(300)],
    "order numbers with repeats and gaps": [between(1000 * day, 1000 * day + 999) for day in range(5)],
    "order numbers after a pause": [between(1000 * day, 1000 * day + 999) for day in (0, 1, 2, 8)],
    "the next orders": [between(1, 1000), between(1001, 2000)],
    "orders that were appended to": [between(1, 1000), between(1, 5000, 1500)],
    "a day of the month": [[day] * 300 for day in (29, 30, 31, 1)],
    "a month": [[month] * 300 for month in (1, 1, 1, 2)],
    "a year": [[2025] * 300, [2026] * 300],
    "the days of a week": [between(first, first + 6) for first in (11, 18, 25, 1)],
    "months that were appended to": [between(1, 3), between(1, 12, 1200)],
    "months of a new year": [between(10, 12), between(1, 3)],
}
MEASUREMENTS = {
    "a hundredfold": [*(between(90, 130) for _ in range(3)), between(90, 130) * 100],
    "a hundredfold, with one span before": [between(90, 130), between(90, 130) * 100],
    "all different": [between(0, 10**6), between(0, 10**6) * 100],
    "rising, and then a hundredfold": [
        between(100, 109),
        between(110, 119),
        between(120, 129),
        between(130, 139) * 100,
    ],
    "rising, and then a hundredth": [between(day * 1000, day * 1000 + 999) for day in (7, 8, 9)] + [between(100, 109)],
    "hours that became minutes": [between(0, 5), between(0, 5), between(0, 300)],
    "ages that rose": [between(18, 89), between(30, 101)],
    "a constant in cents": [[2] * 300, [2] * 300, [200] * 300],
    "zeros": [between(1, 12), between(1, 12), [0] * 300],
}


@pytest.mark.parametrize("kind", COUNTERS)
def test_running_numbers_and_parts_of_the_calendar_move_by_nature(kind):
    assert moves(*COUNTERS[kind])


@pytest.mark.parametrize("kind", MEASUREMENTS)
def test_measurements_do_not(kind):
    assert not moves(*MEASUREMENTS[kind])


@pytest.mark.parametrize(
    ("values", "is_exempt"),
    [
        (["March", "March", "April"], True),
        (["2026-W09", "2026-W10"], True),
        (["batch a", "batch b", "batch c"], True),
        (["USD", "USD", "EUR"], False),
    ],
)
def test_text_is_exempt_if_it_names_periods_or_is_new_in_every_span(values, is_exempt):
    month = Feature("month", "text")
    sides = [
        ColumnProfile(month, 0.0, kind="text", count=300, text_shares={value: 1.0}, distinct=1) for value in values
    ]
    assert moves_by_nature(sides, 300) == is_exempt


@pytest.mark.parametrize("name", ["price_index", "id", "order_no", "day", "year"])
def test_no_name_excuses_a_change_of_units(name):
    days = [between(90, 130) * factor for factor in (1, 1, 1, 100)]
    profiles = {f"day {at}": TableProfile(300, {name: column(values, name)}) for at, values in enumerate(days)}
    spans = [Span(day, at, "", day, 300, [name], []) for at, day in enumerate(profiles)]
    checks = check_span_profiles(spans, [], profiles.get, ValidationOptions()).checks
    assert [check.status for check in checks] == ["passed", "passed", "passed", "refused"]
    assert checks[-1].findings[0].startswith(f"In span day 3, {name!r} seems to have changed units")
