"""The one way of sampling shards. Its rows reach the weights and the split, so they are pinned."""

import numpy as np
import pytest

from rowmill.components.records.encode import ExampleEncoder
from rowmill.components.records.features import Feature
from rowmill.components.records.rows import NO_TEXT, Rows, Slots
from rowmill.components.records.sampling import RowSampler, sample_few_shards, sample_rows

SLOTS = Slots([Feature("number", "integer")])
SHARD_ROWS = 500


@pytest.fixture
def shards(tmp_path):
    """Six shards, whose one column numbers the rows of them all."""
    paths = []
    for index in range(6):
        numbers = index * SHARD_ROWS + np.arange(SHARD_ROWS)[None]
        no_slots = np.empty((0, SHARD_ROWS))
        rows = Rows(no_slots, numbers, np.ones(numbers.shape, bool), NO_TEXT, no_slots.astype(bool))
        path = tmp_path / f"shard-{index}"
        path.write_bytes(ExampleEncoder(SLOTS).encode(rows).tobytes())
        paths.append(str(path))
    return paths


def test_the_chosen_rows_are_pinned():
    assert RowSampler(0.1, seed=3).choose(100).tolist() == [11, 32, 34, 38, 39, 44, 69, 84, 89, 96]
    assert RowSampler(0.1, seed=-2).choose(100).tolist() == [9, 15, 17, 18, 21, 41, 44, 50, 59, 79, 92, 94]


def test_the_batch_size_changes_nothing():
    sampler = RowSampler(0.3, seed=1)
    in_batches = [sampler.rows_seen + sampler.choose(count) for count in (7, 0, 400, 93)]
    assert np.concatenate(in_batches).tolist() == RowSampler(0.3, seed=1).choose(500).tolist()


def test_each_shard_is_sampled_with_its_seed(shards):
    expected = [index * SHARD_ROWS + RowSampler(0.1, index).choose(SHARD_ROWS) for index in range(6)]
    assert sample_rows(shards, SLOTS, 0.1).ints[0].tolist() == np.concatenate(expected).tolist()
    assert sample_rows(shards[4:5], SLOTS, 0.1, seeds=[4]).ints[0].tolist() == expected[4].tolist()
    assert len(sample_rows(shards, SLOTS, 1.5)) == 6 * SHARD_ROWS


def test_a_few_evenly_spaced_shards_give_the_wanted_rows(shards):
    sample = sample_few_shards(shards, SLOTS, wanted_rows=300, total_rows=6 * SHARD_ROWS, max_shards=2)
    assert set(sample.ints[0] // SHARD_ROWS) == {0, 3}
    assert 250 < len(sample) < 350
    assert len(sample_few_shards([], SLOTS, wanted_rows=300, total_rows=0, max_shards=2)) == 0
