"""The Trainer's input: every row once an epoch, and honestly shuffled."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from rowmill.components.formats.blocks import BlocksMetadata, BlockSplit
from rowmill.components.formats.examples import ShardFile
from rowmill.components.trainer.training import inputs
from support import write_records


def blocks_of(folder, sizes, blocks_per_file):
    """Rows that hold their own number, sorted by a label that turns from 0 to 1 halfway."""
    numbers, shards = np.arange(sum(sizes), dtype=np.float32), []
    matrix = np.stack([numbers, numbers >= len(numbers) / 2], axis=1)
    for index, (start, end) in enumerate(itertools.pairwise(np.cumsum([0, *sizes]))):
        write_records(
            folder / str(index), [block.tobytes() for block in np.array_split(matrix[start:end], blocks_per_file)]
        )
        shards.append(ShardFile(str(index), int(end - start)))
    return BlocksMetadata(folder=str(folder), widths=(1, 0, 1), splits={"train": BlockSplit(shards, blocks_per_file)})


def row_numbers(dataset):
    return [batch["numbers"].numpy()[:, 0].astype(int).tolist() for batch, _ in dataset]


@pytest.mark.parametrize("cache", [True, False])
def test_ten_rows_in_batches_of_four(tmp_path, cache):
    blocks, epoch = blocks_of(tmp_path, [7, 3], 4), tf.Variable(0, dtype=tf.int64)
    dataset = inputs.input_fn(blocks, 4, epoch=epoch, steps=5, cache=cache)
    first = row_numbers(dataset)
    assert list(map(len, first)) == [4, 4, 2] and sorted(itertools.chain(*first)) == list(range(10))
    tf.random.set_seed(5)
    assert row_numbers(inputs.input_fn(blocks, 4, cache=cache)) == first
    epoch.assign(1)
    second = row_numbers(dataset)
    assert list(map(len, second)) == [4, 4] and second != first[:2]
    assert row_numbers(inputs.input_fn(blocks, 4, seed=1, cache=cache)) != first


@pytest.mark.parametrize(
    ("cache", "order"),
    [
        (True, [0, 11, 4, 2, 10, 9, 15, 6, 13, 7, 12, 5, 14, 1, 8, 3]),
        (False, [12, 9, 15, 13, 2, 11, 8, 1, 0, 5, 7, 3, 4, 10, 6, 14]),
    ],
    ids=["cached", "windowed"],
)
def test_rows_come_in_the_order_that_the_first_release_chose(tmp_path, cache, order):
    """Another order gives other weights, so no stored run would reproduce."""
    assert row_numbers(inputs.input_fn(blocks_of(tmp_path, [7, 3, 6], 2), 16, seed=7, epoch=1, cache=cache)) == [order]


@pytest.mark.parametrize(
    "sizes", [[4000] * 10 + [8000] * 5, [2500] * 300], ids=["uneven files", "more files than are open at once"]
)
def test_sorted_rows_are_mixed_in_every_batch_and_regrouped_every_epoch(tmp_path, monkeypatch, sizes):
    monkeypatch.setattr(inputs, "_WINDOW_BYTES", 1)
    blocks, total = blocks_of(tmp_path, sizes, 32), sum(sizes)
    first, second = (row_numbers(inputs.input_fn(blocks, 1000, epoch=epoch, cache=False)) for epoch in (0, 1))
    assert sorted(itertools.chain(*first)) == list(range(total))
    shares = np.array([np.mean(np.array(batch) >= total / 2) for batch in first])
    assert np.abs(shares - 0.5).max() < 0.25 and shares.std() < 0.08
    monkeypatch.setattr(inputs, "available_cores", lambda: 16)
    assert row_numbers(inputs.input_fn(blocks, 1000, cache=False)) == first
    assert max(len(set(first[0]) & set(batch)) for batch in second) < 150
