"""The Trainer's input: every row once an epoch, and honestly shuffled."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from rowmill.components.feeding import blocks as inputs
from rowmill.components.feeding import reading
from rowmill.components.formats.blocks import BlocksMetadata, BlockSplit
from rowmill.components.formats.examples import ShardFile
from rowmill.components.formats.preprocessing import FittedLabel, Preprocessing, SampleWeight
from rowmill.components.records.features import Feature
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
    monkeypatch.setattr(reading, "available_cores", lambda: 16)
    assert row_numbers(inputs.input_fn(blocks, 1000, cache=False)) == first
    assert max(len(set(first[0]) & set(batch)) for batch in second) < 150


def test_chunks_hold_every_row_once_in_the_stored_order(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_CHUNK_VALUES", 6)
    chunks = inputs.stored_chunks(blocks_of(tmp_path, [7, 3], 4), "train")
    assert [chunk["numbers"].ravel().tolist() for chunk, _ in chunks] == [[0, 1, 2, 3], [4, 5, 6], [7, 8, 9]]


def fitted_with(**fields):
    label = FittedLabel(Feature("y", "float"), "regression")
    return Preprocessing(inputs=[], label=label, numbers=[], categories=[], **fields)


@pytest.mark.parametrize("cache", [True, False])
def test_each_pass_of_a_users_dataset_has_every_row_in_an_order_that_the_seed_decides(tmp_path, cache):
    blocks = blocks_of(tmp_path, [70, 30], 4)
    dataset = inputs.user_dataset(blocks, fitted_with(), "train", 40, cache=cache)
    passes = [row_numbers(dataset), row_numbers(dataset)]
    assert len(dataset) == 3 and passes[0] != passes[1]
    for batches in passes:
        assert list(map(len, batches)) == [40, 40, 20] and sorted(itertools.chain(*batches)) == list(range(100))
    tf.random.set_seed(6)
    again = inputs.user_dataset(blocks, fitted_with(), "train", 40, cache=cache)
    assert row_numbers(again.repeat(2)) == passes[0] + passes[1]
    assert row_numbers(inputs.user_dataset(blocks, fitted_with(), "train", 40, 1, cache)) != passes[0]

    @tf.function
    def first_rows():
        return next(iter(dataset))[0]["numbers"]

    assert first_rows().numpy().tolist() != first_rows().numpy().tolist()


def test_several_labels_are_a_tuple_and_the_sample_weights_come_third(tmp_path):
    write_records(tmp_path / "0", [np.arange(10, dtype=np.float32).tobytes()])
    split = BlockSplit([ShardFile("0", 2)], 1)
    blocks = BlocksMetadata(folder=str(tmp_path), widths=(1, 0, 1, 2, 1), splits={"eval": split})
    vector = FittedLabel(Feature("v", "float", (2,)), "regression")
    fitted = fitted_with(further_labels=[vector], weight=SampleWeight(Feature("w", "float"), 1.0))
    ((batch, labels, weights),) = inputs.user_dataset(blocks, fitted, "eval", 8).as_numpy_iterator()
    assert batch["numbers"].tolist() == [[0], [5]] and weights.tolist() == [4, 9]
    assert [label.tolist() for label in labels] == [[[1], [6]], [[2, 3], [7, 8]]]
