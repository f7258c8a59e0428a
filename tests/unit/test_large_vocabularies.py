"""Vocabularies that grow with the table, and ids that are written as integers."""

import itertools

import numpy as np
import pandas
import pyarrow as pa
import pytest

from rowmill.components.records.row_sample import MISSING
from rowmill.components.records.rows import Rows, Slots
from rowmill.components.records.summaries import BoundedCounter, ValueCounts
from rowmill.components.system import events
from rowmill.components.transform import options
from rowmill.components.transform.fitting import analysis
from rowmill.components.transform.fitting.large_vocabularies import has_value_effects
from rowmill.components.transform.options import TransformOptions
from rowmill.components.validation.categories import check_unknown_values
from rowmill.components.validation.counts import ColumnCounts
from rowmill.components.validation.profiles import Vocabulary
from rowmill.components.validation.training import training_profiles
from steps import Steps


@pytest.mark.parametrize(
    ("stated", "rows", "columns", "limit"),
    [
        (None, 1000, 0, 10_000),
        (None, 1_600_000, 0, 80_000),
        (None, 10**9, 1, 1_000_000),
        (None, 10**9, 4, 250_000),
        (None, 10**9, 500, 10_000),
        (10_000, 10**9, 1, 10_000),
    ],
)
def test_a_categorys_limit_follows_the_rows_unless_it_is_stated(stated, rows, columns, limit):
    features = TransformOptions(max_vocabulary=stated)
    assert (features.category_limit(rows, columns), features.base_vocabulary) == (limit, 10_000)


def shows_effects(values, labels):
    return has_value_effects(np.unique(values, return_inverse=True)[1], labels)


@pytest.mark.parametrize(("users", "rows"), [(300, 6000), (140_000, 100_000), (1_000_000, 100_000)])
def test_ids_show_their_effects_even_with_under_one_sampled_row_each(users, rows):
    random = np.random.default_rng(0)
    user = random.integers(users, size=rows)
    noise = random.normal(size=rows)
    assert shows_effects(user, 0.6 * random.normal(size=users)[user] + noise)
    assert not shows_effects(user, noise)


@pytest.mark.parametrize("noise", [0, 0.1, 3])
@pytest.mark.parametrize("effect", [np.sqrt, lambda count: np.sin(count / 40), lambda count: count // 60 % 2])
def test_a_curve_or_a_staircase_is_no_effect_of_single_values(effect, noise):
    random = np.random.default_rng(0)
    count = random.geometric(0.005, 30_000)
    assert not shows_effects(count, effect(count) + noise * random.normal(size=len(count)))


def test_a_time_of_day_whose_effect_is_mostly_smooth_is_no_id():
    random = np.random.default_rng(0)
    minute = random.integers(1440, size=50_000)
    own_effects = 0.3 * random.normal(size=1440)[minute] + random.normal(size=len(minute))
    assert shows_effects(minute, own_effects)
    assert not shows_effects(minute, own_effects + np.sin(minute / 230))


def test_a_rare_class_that_is_common_in_a_long_tail_is_no_effect_of_single_values():
    random = np.random.default_rng(0)
    amount = random.lognormal(4, 1.5, 50_000).astype(int)
    assert not shows_effects(amount, random.random(len(amount)) < np.minimum(amount / 10_000, 0.5))


@pytest.mark.parametrize("codes", [[MISSING] * 3, [0, 0, 0], [0, 1, 2]])
def test_an_empty_a_constant_and_a_distinct_column_have_no_effects(codes):
    assert not has_value_effects(np.array(codes), np.arange(3))


def test_a_large_counter_stays_exact():
    counter = BoundedCounter(1_000_000)
    for start in range(0, 900_000, 100_000):
        counter.add(pa.array(np.arange(start, start + 100_000) % 300_000))
    assert counter.counts() == dict.fromkeys(range(300_000), 3) and counter.is_exact


def test_a_column_that_overflows_only_in_the_last_merge_is_counted_again(tmp_path, monkeypatch):
    monkeypatch.setattr(options, "_BASE_VOCABULARY", 100)
    monkeypatch.setattr(options, "_MAX_VOCABULARY", 4000)  # The first pass has room for 4,000 values.
    monkeypatch.setattr(options, "_MIN_ROWS_PER_VALUE", 1)
    # Each shard's values fit, and all together take too little memory to be merged early.
    frame = pandas.DataFrame({"user": np.repeat([f"u{user}" for user in range(5999, 999, -1)], 8)})
    frame["y"] = np.arange(len(frame)) % 97 / 7
    settings = "data.shards=4", "features={min_count: 1, columns: {user: vocabulary}}"
    assert vocabularies(tmp_path, frame, *settings) == {"user": sorted(set(frame["user"]))[:4000]}


def test_counts_are_of_stripped_text_and_ties_go_by_the_value():
    counts = ValueCounts.of(pa.array([b"b", b" a", b"\xff", b"", b"a\t", b"c", b"b", b" ", "é".encode()]))
    assert counts.decoded().as_dict() == {"b": 2, "a": 2, "c": 1, "é": 1}
    assert counts.decoded(keeps_invalid=True).as_dict()["\ufffd"] == 1
    assert (counts.decoded().commonest(3), counts.decoded().commonest(3, min_count=2)) == (["a", "b", "c"], ["a", "b"])


def ratings(users, rows_each):
    random = np.random.default_rng(0)
    user = random.permutation(np.arange(users * rows_each) % users)
    price = random.integers(1000, size=len(user))
    rating = random.normal(size=users)[user] + price / 500 + 0.3 * random.normal(size=len(user))
    return pandas.DataFrame({"user": user, "price": price, "y": rating.round(2)})


def vocabularies(folder, frame, *settings):
    fitted = Steps.on(folder, frame.to_csv(index=False), *settings).fit()
    return {category.feature: category.values for category in fitted.categories}


@pytest.mark.slow
@pytest.mark.parametrize("write_id", [int, "u{}".format, lambda user: 2**62 + user])
def test_ids_are_counted_over_all_rows_when_the_sample_lacks_most(tmp_path, monkeypatch, write_id):
    monkeypatch.setattr(analysis, "_MAX_SAMPLE_ROWS", 3000)
    monkeypatch.setattr(options, "_BASE_VOCABULARY", 100)
    frame = ratings(4200, 21)
    frame["user"] = frame["user"].map(write_id)
    assert vocabularies(tmp_path, frame) == {"user": sorted(set(frame["user"]))}


@pytest.mark.slow
@pytest.mark.parametrize(("most_values", "passes"), [(1_000_000, 1), (4300, 2)])
def test_a_large_category_is_counted_again_only_if_it_overflows(tmp_path, monkeypatch, most_values, passes):
    monkeypatch.setattr(options, "_MAX_VOCABULARY", most_values)
    monkeypatch.setattr(analysis, "_MIN_LARGE_COLUMNS", 8)
    monkeypatch.setattr(options, "_BASE_VOCABULARY", 100)
    frame = ratings(4200, 21)
    frame["user"] = frame["user"].map("u{}".format)
    heard = []
    with events.listening(heard.append):
        assert vocabularies(tmp_path, frame) == {"user": sorted(set(frame["user"]))}
    starts = [event for event in heard if isinstance(event, events.Progress) and event.action == "Analysing"]
    assert [action for action, _ in itertools.groupby(event.done == event.total for event in starts)].count(
        True
    ) == passes


def test_a_table_that_is_sorted_by_its_label_makes_no_amount_a_category(tmp_path):
    assert list(vocabularies(tmp_path, ratings(300, 30).sort_values("y"))) == ["user"]


def test_ids_that_new_rows_will_not_have_stay_numbers(tmp_path):
    frame = ratings(300, 30).sort_values("user")
    frame["part"] = np.where(frame["user"] < 250, "train", "eval")
    assert vocabularies(tmp_path, frame, "split={column: part}") == {}


def test_a_hashed_column_warns_of_more_unknown_values_than_training_had(tmp_path):
    cities = ["Köln", "Bonn", "Ulm"] * 100
    frame = pandas.DataFrame({"city": cities, "y": np.arange(300) / 7})
    (profile,) = training_profiles(Steps.on(tmp_path, frame.to_csv(index=False), "features.categories=hash").fit())

    def warning(cells):
        counts = ColumnCounts()
        has_text = np.ones((1, len(cells)), bool)
        rows = Rows(np.empty((0, len(cells))), None, None, pa.array(cells, pa.binary()), has_text)
        counts.add(profile, rows, Slots([profile.feature]))
        return check_unknown_values(profile, counts)

    assert warning([*cities, "KÖLN", " Ulm", " "]) == ""
    assert "300 of 600 values of 'city' are unknown to the model, such as 'K'" in warning(cities + ["K"] * 300)


def test_codes_are_looked_up_in_their_own_precision():
    vocabulary = Vocabulary([7, 2**53 + 1, -3], 0)
    assert vocabulary.has_codes(np.array([-4, -3, 7, 2**53, 2**53 + 2])).tolist() == [False, True, True, False, False]
    assert vocabulary.has_codes(np.array([7.5, 2.0**53])).tolist() == [False, True]
