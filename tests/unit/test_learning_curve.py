"""Training ends once doubling its steps has changed the eval loss by too little to matter."""

import numpy as np
import pytest
from specs import PRICE, compiled_to_train, drawn, network_of, numbers_of

from rowmill.components.trainer.input_spec import InputSpec
from rowmill.components.trainer.options import TrainOptions
from rowmill.components.trainer.training.checkpoints import restore_checkpoint, save_checkpoint
from rowmill.components.trainer.training.fit_loop import FitHooks, fit
from rowmill.components.trainer.training.learning_curve import LearningCurve


@pytest.mark.parametrize(
    ("loss", "gain", "noise", "is_level"),
    [
        pytest.param(0.5, 0.001, 0.01, True, id="a small gain"),
        pytest.param(0.5, 0.01, 0.01, False, id="a large gain"),
        pytest.param(0.5, -0.01, 0.01, False, id="a large loss"),
        pytest.param(0.5, 0, 1, False, id="too noisy to tell"),
        pytest.param(0.01, 0.001, 0, False, id="large beside the loss"),
        pytest.param(0.99, 0.001, 0, False, id="large beside the lead over the baseline"),
        pytest.param(1, 0, 0, False, id="nothing learned yet"),
    ],
)
def test_a_curve_is_level_only_if_its_change_is_surely_small(loss, gain, noise, is_level):
    after = np.full(10_000, loss)
    before = after + gain + noise * np.resize([-1, 1], len(after))
    assert LearningCurve(list, baseline_loss=1).has_levelled_off(before, after) == is_level


def test_training_stops_within_an_epoch_and_stays_stopped_when_it_is_resumed(tmp_path):
    spec = InputSpec(numbers_of(2), (), [PRICE])
    network, sizes = network_of(spec, rows=64, batch_size=4, steps=32, members=1, hidden=())
    model = compiled_to_train(network, spec, sizes)
    inputs = drawn(spec, 64)
    rows = (inputs, inputs["numbers"][:, :1])
    losses = iter(np.full((2, 10), 0.5))
    hooks = FitHooks(is_quiet=True, curve=LearningCurve(lambda: next(losses), baseline_loss=1))
    history = fit(model, rows, sizes, TrainOptions(), hooks)
    assert history.steps == int(model.optimizer.iterations) == 8 and len(history.epochs) == 1

    save_checkpoint(str(tmp_path), model, history)
    resumed = fit(model, rows, sizes, TrainOptions(), hooks, restore_checkpoint(str(tmp_path), model))
    assert resumed.steps == int(model.optimizer.iterations) == 8 and resumed.curve_losses.tolist() == [0.5] * 10
