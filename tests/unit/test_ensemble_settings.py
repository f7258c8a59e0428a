"""The default model under the settings that change how it trains."""

import keras
import numpy as np
import pandas
import pytest

from rowmill.components.formats.preprocessing import FittedLabel
from rowmill.components.formats.weights import write_weights
from rowmill.components.inference.keras_layers import layers_of
from rowmill.components.records.features import Feature
from rowmill.components.system.errors import ConfigError
from rowmill.components.trainer.options import ModelOptions, TunerOptions
from rowmill.components.trainer.post_training.final_model import _choose_blend
from rowmill.components.trainer.tuning import search_space
from rowmill.components.trainer.warm_start import load_warm_start
from steps import Steps


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    """The label is 1 in a fifth of the rows."""
    random = np.random.default_rng(0)
    kinds = random.integers(4, size=(2, 3000))
    table = pandas.DataFrame({"x": random.normal(size=3000).round(3)})
    table["a"], table["b"] = np.array(list("pqrs"))[kinds]
    table["y"] = (random.logistic(size=3000) < table["x"] + kinds[0] % 2 - 2.2).astype(int)
    return Steps.on(tmp_path_factory.mktemp("rare"), table.to_csv(index=False), "split={}").transform()


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["train.mixed_precision=true", "train.xla=true"])
def test_another_way_of_computing_gives_about_the_same_loss(steps, setting):
    settings = ("model.members=2", "train.epochs=2")
    usual, other = (steps.train(*settings, *more)[1].epochs[-1]["eval_loss"] for more in ([], [setting]))
    assert other == pytest.approx(usual, rel=0.02)


@pytest.mark.slow
def test_with_the_users_optimizer_the_embeddings_keep_their_prior(steps):
    session, _ = steps.train("model.members=2", "train.epochs=1", "train.optimizer=Adam")
    (table,) = session.network.model.get_layer("category_embedding").get_weights()
    (penalty,) = session.network.trained.losses
    assert float(penalty) == pytest.approx(15 / session.hyperparameters.rows / 2 * np.square(table).sum(), rel=1e-4)


def test_the_trees_do_not_water_down_class_weights_that_stay_in_the_probabilities():
    """Network and trees agree, but for the weight of 4 that only the network was trained with."""
    label = FittedLabel(Feature("y", "integer"), "binary", [0, 1], shares=[0.5, 0.5])
    random = np.random.default_rng(0)
    logits = random.normal(size=(2000, 1))
    targets = np.float32(random.logistic(size=(2000, 1)) < logits)
    weighted = 4 / (4 + np.exp(-logits))
    blend = _choose_blend(label, (targets, weighted), np.ones(2000), logits, np.float32([1, 4]), calibrates=False)
    assert blend.trees == pytest.approx(0.5, abs=0.05)
    np.testing.assert_allclose(blend.outputs(label, weighted, logits), weighted, atol=1e-3)


@pytest.mark.slow
def test_class_weights_that_are_all_zero_are_refused(steps):
    with pytest.raises(ConfigError, match="every class of 'y' counts 0"):
        steps.session("train.class_weights={0: 0, 1: 0}")


def test_the_tuner_also_tries_the_ensemble_as_it_is_by_default():
    assert search_space(ModelOptions(), TunerOptions())["model.dropout"] == [None, 0.1, 0.3]


def test_a_users_layer_that_is_named_like_the_trees_gets_its_earlier_weights(tmp_path):
    earlier, later = (keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, name="tree_age")]) for _ in range(2))
    description, tensors = layers_of(earlier)
    write_weights(description.layers, tensors, str(tmp_path))
    load_warm_start(str(tmp_path), ModelOptions(layers=["Dense"]), fitted=None).assign_to(later)
    assert later.get_weights()[0].tolist() == earlier.get_weights()[0].tolist()
