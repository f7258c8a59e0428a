"""The ensemble's optimizer: lazy steps for embeddings, Muon for hidden layers, and averaged weights."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from specs import PRICE, compiled_to_train, drawn, network_of, numbers_of

from rowmill.components.system.private.keras_parts import look_up_in_place
from rowmill.components.trainer.input_spec import InputSpec
from rowmill.components.trainer.options import TrainOptions
from rowmill.components.trainer.training.fit_loop import FitHooks, fit
from rowmill.components.trainer.training.optimizer import EnsembleOptimizer

START = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)


def embedding_after(batches, is_sparse):
    """The table and its average, after a step for each batch of rows."""
    table = keras.Variable(START, name="embeddings")
    optimizer = EnsembleOptimizer(0.01, prior=0.1, is_sparse=is_sparse)
    optimizer.build([table])
    random = np.random.default_rng(1)
    for rows in batches:
        values = tf.constant(random.normal(size=(len(rows), 4)), tf.float32)
        optimizer.apply([tf.IndexedSlices(values, tf.constant(rows), tf.constant(START.shape))], [table])
    return np.array([table.numpy(), optimizer.average_of(table).numpy()])


def test_sparse_and_dense_steps_agree_also_on_a_row_that_a_batch_repeats():
    batches = [[0, 2, 2], [1], [2, 0, 3, 0], [3]]
    sparse, dense = (embedding_after(batches, is_sparse) for is_sparse in (True, False))
    np.testing.assert_allclose(sparse, dense, atol=1e-6)
    assert (sparse != START).all(axis=(0, 2)).tolist() == [True] * 4 + [False] * 2


@pytest.mark.parametrize("is_sparse", [True, False])
def test_a_step_leaves_alone_the_rows_that_it_does_not_use(is_sparse):
    before = embedding_after([[0, 1]], is_sparse)
    after = embedding_after([[0, 1], [1], [1, 2]], is_sparse)
    assert (after != before).any(axis=(0, 2)).tolist() == [False, True, True, False, False, False]
    assert (after[:, 3:] == START[3:]).all()


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_a_hidden_layer_steps_about_as_far_in_every_direction_and_for_every_member(shape):
    with keras.name_scope("member_hidden_1"):
        kernel = keras.Variable(np.zeros((2, *shape), np.float32), name="kernel")
    gradient = np.eye(*shape) * np.resize([10, 3, 1], shape[1])
    EnsembleOptimizer(0.01, 0, False).apply([tf.constant([gradient, gradient / 1000], tf.float32)], [kernel])
    first, second = -np.diagonal(kernel.numpy(), axis1=1, axis2=2)
    assert 0 < first.max() < 2 * first.min()
    np.testing.assert_allclose(first, second, rtol=1e-3)


def test_the_averaged_weights_are_validated_and_kept_and_training_goes_on_from_the_latest():
    spec = InputSpec(numbers_of(2), (), [PRICE])
    network, sizes = network_of(spec, rows=64, batch_size=16, steps=12, members=1, hidden=(), patience=5, slack=0)
    model = compiled_to_train(network, spec, sizes)
    kernel = model.get_layer("member_output").kernel
    eval_losses = iter([3, 1, 2])
    validated, averaged, latest = [], [], []

    def validate():
        validated.append(kernel.numpy().tolist())
        return {"loss": next(eval_losses)}

    def end_epoch(history):
        averaged.append(model.optimizer.average_of(kernel).numpy().tolist())
        latest.append(kernel.numpy().tolist())

    inputs = drawn(spec, 64)
    hooks = FitHooks(validate=validate, end_epoch=end_epoch, is_quiet=True)
    history = fit(model, (inputs, inputs["numbers"][:, :1]), sizes, TrainOptions(), hooks)
    assert len(validated) == 3 and validated == averaged
    assert not any(weights in averaged for weights in latest)
    assert history.best_epoch == 2 and kernel.numpy().tolist() == averaged[1]


def test_a_look_up_in_place_reads_no_whole_table_and_is_saved_as_a_plain_embedding(tmp_path):
    embedding = keras.layers.Embedding(*START.shape, weights=[START])
    model = keras.Sequential([keras.Input((1,), dtype="int32"), embedding])
    look_up_in_place(embedding)
    rows = tf.constant([[4], [1]])
    look_up = tf.function(model, autograph=False).get_concrete_function(rows)
    assert "ReadVariableOp" not in {operation.type for operation in look_up.graph.get_operations()}
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert look_up(rows).numpy().tolist() == loaded(rows).numpy().tolist() == START[rows.numpy()].tolist()
