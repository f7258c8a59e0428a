"""The default model on the smallest tables that a user may give it."""

import keras
import numpy as np
import pandas
import pytest
import tensorflow as tf
from specs import PRICE, drawn, network_of, numbers_of

from rowmill.components.feeding.blocks import inputs_and_targets, sample_matrix
from rowmill.components.trainer.input_spec import InputSpec
from rowmill.components.trainer.networks.bins import place_bins
from rowmill.components.trainer.networks.final_layers import add_final_layers
from rowmill.components.trainer.post_training.final_model import fit_post_training
from steps import Steps

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=161).round(3)
SIGNS = np.where(X > 0, "up", "down")
TEXTS = [f"it went {sign} on {' and '.join(RANDOM.choice(list('abcdefghij'), 4))}" for sign in SIGNS]
HELD_OUT = "split={train: 0.7, eval: 0.15, test: 0.15}"
SHAPES = {
    "one number": ({"x": X, "y": X * 2}, HELD_OUT),
    "one category": ({"x": SIGNS, "y": X}, HELD_OUT),
    "one text": ({"x": TEXTS, "y": SIGNS}, HELD_OUT),
    "two rows a class": ({"x": X[:6], "y": list("aabbcc")},),
    "a last batch of one row": ({"x": X, "y": SIGNS}, "train.batch_size=32"),
}
ODDER_SHAPES = {
    "two rows and one flag": ({"x": [True, False], "y": [0.5, 1.5]},),
    "a number that one row has": ({"x": np.r_[1.5, np.full(160, np.nan)], "y": X},),
}


@pytest.mark.parametrize("shape", [*SHAPES, *(pytest.param(name, marks=pytest.mark.slow) for name in ODDER_SHAPES)])
def test_the_default_model_trains_and_answers(tmp_path, shape):
    columns, *settings = (SHAPES | ODDER_SHAPES)[shape]
    steps = Steps.on(tmp_path, pandas.DataFrame(columns).to_csv(index=False), *settings).transform()
    session, history = steps.train("train.epochs=2")
    finish = fit_post_training(session)
    model = add_final_layers(
        session.plain_network(), finish.labels, finish.blends, finish.forest, session.residual_offset
    )
    inputs, _ = inputs_and_targets(sample_matrix(session.blocks, "train", 100)[:1], session.blocks)
    outputs = np.array(model(inputs))
    assert len(history.epochs) == 2
    assert outputs.shape == (1, session.fitted.label.outputs) and np.isfinite(outputs).all()


def test_no_product_of_a_training_step_is_broadcast():
    """Under oneDNN its gradient corrupts the heap, but only on some processors."""
    spec = InputSpec(numbers_of(1), (), [PRICE])
    sample = drawn(spec, 500)["numbers"]
    model = network_of(spec, place_bins(sample, sample, spec, 8))[0].trained

    def gradients(numbers):
        with tf.GradientTape() as tape:
            loss = keras.ops.sum(model({"numbers": numbers}, training=True))
        return tape.gradient(loss, model.trainable_weights)

    graph = tf.function(gradients, autograph=False).get_concrete_function(tf.TensorSpec((32, 1))).graph
    operations = graph.get_operations()
    products = [step.inputs for step in operations if step.type.startswith(("BatchMatMul", "Einsum"))]
    assert products and all(left.shape[:-2] == right.shape[:-2] for left, right in products)
