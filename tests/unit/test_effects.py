"""Explanations on plain functions, the baseline of each key, and the report's histograms."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

from rowmill.components.formats.preprocessing import (
    CategoricalInput,
    FittedLabel,
    NumericInput,
    Preprocessing,
    assign_embedding_rows,
)
from rowmill.components.inference.shapley import ShapleyEstimator, fit_explanation
from rowmill.components.records.features import Feature
from rowmill.components.records.rows import NO_TEXT, Rows, Slots
from rowmill.components.records.series_keys import find_series_key
from rowmill.components.statistics_gen.histograms import histogram_edges
from steps import Steps


def explained(count, function):
    """The effects of `count` numbers and a category for some training rows, those rows, and the calls for each."""
    random, names, calls = np.random.default_rng(0), [f"x{at}" for at in range(count)], []
    fitted = Preprocessing(
        inputs=[*(Feature(name, "float") for name in names), Feature("kind", "text")],
        label=FittedLabel(Feature("y", "float"), "regression", means=[0.0], scales=[1.0]),
        numbers=[NumericInput(name, 0, "z_score") for name in names],
        categories=assign_embedding_rows([CategoricalInput("kind", "hash", 60)]),
    )
    rows = {
        "numbers": random.lognormal(size=(500, count)).astype("f"),
        "categories": random.integers(62, size=(500, 1), dtype=np.int32),
    }

    def network(inputs):
        calls.append(len(inputs["numbers"]))
        return function(inputs["numbers"].astype(float), inputs["categories"][:, 0])[:, None]

    found = fit_explanation(network, fitted, rows, 500)
    estimator = ShapleyEstimator(network, fitted, found.typical)
    next(estimator.effects(rows))  # It works its curves out once.
    calls.clear()
    effects = np.concatenate(list(estimator.effects(rows))) - found.centres
    return effects[:, :, 0], rows["numbers"], rows["categories"][:, 0], sum(calls) / 500


@pytest.mark.parametrize("count", [1, 2, 5, 12, 13, 200])
def test_a_linear_models_effects_are_exact_within_the_budget(count):
    slopes, table = np.linspace(-2, 3, count), np.sin(np.arange(62))
    effects, numbers, kinds, calls = explained(count, lambda numbers, kinds: numbers @ slopes + table[kinds])
    wanted = np.c_[numbers * slopes, table[kinds]]
    np.testing.assert_allclose(effects, wanted - wanted.mean(axis=0), atol=1e-4)
    assert calls <= 25


@pytest.mark.parametrize("count", [3, 40])
def test_effects_add_up_share_an_interaction_evenly_and_give_noise_nothing(count):
    def function(numbers, kinds):
        return np.tanh(numbers[:, 0] * numbers[:, 1]) + (kinds % 2) * np.log(numbers[:, 3:] + 1).sum(axis=1) / 10

    effects, numbers, kinds, _ = explained(count, function)
    outputs = function(numbers.astype(float), kinds)
    np.testing.assert_allclose(effects.sum(axis=1), outputs - outputs.mean(), atol=1e-6)
    assert np.abs(effects[:, 2]).max() < 1e-6 and effects[:, 0].std() == pytest.approx(effects[:, 1].std(), rel=0.15)


def test_the_key_is_what_tells_the_rows_of_one_moment_apart():
    random = np.random.default_rng(0)
    week, store, item = np.array(list(itertools.product(range(30), range(8), range(200)))).T
    columns = {
        "week": week,
        "units": random.integers(5000, size=len(week)),
        "store": store,
        "region": store // 4,
        "item": item,
    }

    def key(**changes):
        ints = np.array(list((columns | changes).values()))
        slots, empty = Slots([Feature(name, "integer") for name in columns]), np.empty((0, len(week)))
        rows = Rows(empty, ints, np.ones(ints.shape, bool), pa.array(NO_TEXT), empty.astype(bool))
        return find_series_key(rows, slots, slots.features[1:], "week")

    assert key() == ["store", "item"] and key(week=np.arange(len(week))) == key(item=0 * item, units=0 * item) == []


def test_lags_that_tell_a_days_rows_apart_are_no_key():
    random, slots = np.random.default_rng(0), Slots([Feature(name, "integer") for name in ("day", *"abcd", "item")])
    day, item = np.divmod(np.arange(60 * 500), 500)
    ints, empty = np.array([day, *random.poisson(20 + item / 5, (4, len(day))), item]), np.empty((0, len(day)))
    rows = Rows(empty, ints, np.ones(ints.shape, bool), pa.array(NO_TEXT), empty.astype(bool))
    assert find_series_key(rows, slots, slots.features[1:], "day") == ["item"]


def test_a_time_split_holds_dates_keeps_a_lags_scale_and_learns_each_series(tmp_path):
    random, days = np.random.default_rng(0), np.datetime64("2024-01-01") + np.arange(20)
    levels = random.lognormal(3, 1.5, 300)
    lines = (
        f"{day},{1000 + item},{level * random.uniform(0.9, 1.1):.2f},{level:.2f}\n"
        for day in days
        for item, level in enumerate(levels)
    )
    steps = Steps.on(tmp_path, "day,item,lag,y\n" + "".join(lines), "split={time: day, test_last: 4d}")
    day, _, lag = (fitted := steps.fit()).numbers
    assert day.high * day.scale + day.mean == pytest.approx(days[15].astype("datetime64[s]").astype(float))
    assert (lag.method, lag.high) == ("z_score", None) and {one.feature: one.size for one in fitted.categories}[
        "item"
    ] == 300


@pytest.mark.parametrize(("weeks", "parts"), [(52, set()), (1, {"month", "week", "day"})])
def test_a_lag_that_has_the_seasons_takes_the_calendars_place(tmp_path, weeks, parts):
    random, days = np.random.default_rng(0), np.datetime64("2020-01-06") + 7 * np.arange(120)
    sales = np.arange(20)[:, None] * 10 + random.normal(size=52)[np.arange(120) % 52]
    lines = (
        f"{days[at]},{item},{sales[item, at - weeks] if at >= weeks else ''},{sales[item, at]}\n"
        for item in range(20)
        for at in range(120)
    )
    fitted = Steps.on(tmp_path, "day,item,lag,y\n" + "".join(lines), "split={time: day, test_last: 4w}").fit()
    assert {one.part for one in fitted.categories} - {""} == parts


def test_ids_that_span_trillions_get_a_few_bars():
    assert 10 <= len(heights([0, 1, *range(10**9, 10**15, 10**12)])[0]) <= 32


def heights(values):
    edges, is_log = histogram_edges(np.sort(np.asarray(values, float)))
    return np.histogram(values, edges)[0] / len(values), is_log


@pytest.mark.parametrize(
    "grid", [np.arange(24), np.arange(1, 366), np.arange(0, 10, 0.1).astype("f"), 604_800 * np.arange(143)]
)
def test_an_even_grid_has_no_spikes(grid):
    shares, is_log = heights(np.repeat(grid, 10))
    assert not is_log and 10 <= len(shares) <= 32 and np.ptp(shares[:-1]) < 1e-9 and shares.sum() == pytest.approx(1)


@pytest.mark.parametrize("kind", ["amounts", "counts", "outlier"])
def test_a_long_tail_is_not_one_bar(kind):
    random = np.random.default_rng(0)
    tail = random.lognormal(3, 1.5, 10_000)
    shares, is_log = heights(
        {"amounts": tail.round(2), "counts": tail.round(), "outlier": np.r_[random.normal(size=9999), 1e9]}[kind]
    )
    assert shares.max() < 0.2 and shares.sum() > 0.97 and is_log == (kind != "outlier")
