"""Training and tuning on blocks, with nothing exported."""

import json

import numpy as np
import pytest

from rowmill.components.trainer.parameters import cache_identity
from rowmill.components.trainer.training.fit_loop import FitHistory
from rowmill.components.trainer.tuning import tune
from rowmill.pipeline import load_config
from steps import Steps, network_metrics
from support import PENGUINS, refusal, write


@pytest.fixture(scope="module")
def penguins(tmp_path_factory):
    settings = ("data.label=species", "split={}", "model.hidden=[8]", "train.epochs=3")
    return Steps.on(tmp_path_factory.mktemp("penguins"), PENGUINS, *settings).transform()


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("model={layers: [Dence]}", "model.layers[0]: Keras has no 'Dence'. Did you mean Dense?"),
        ("model={layers: [{Dense: {unit: 3}}]}", "model.layers[0] (Dense): "),
        ("model={layers: [{Conv2D: {filters: 1, kernel_size: 3}}]}", "model.layers[0] (Conv2D, given [33]): "),
        ("model={layers: [{Dense: 5}]}", "End it with Dense: {units: 3, activation: softmax}."),
        ("model={layers: [{Dense: {units: 3, activation: relu}}]}", "with the activation relu, which does not fit"),
        ("train.loss=binary_crossentropy", "does not suit 'species', whose task is multi-class"),
        ("train.optimizer=xyzzy", "train.optimizer: Keras has no 'xyzzy'. Name one of Keras's optimizers."),
        ("train.optimizer=adamm", "Did you mean Adam?"),
        ("train.class_weights={Adele: 2}", "there is no class 'Adele'"),
        ("train.start_from=/nowhere/weights.csv", "/nowhere/weights.csv"),
        ("train.effort=quick", "train.effort has no effect on a model of mlp"),
        ("model.type=linear", "model.hidden has no effect on a linear model"),
        ("train.tuner.search={train.rate: [1]}", "train.rate cannot be searched"),
    ],
)
def test_a_wrong_model_is_explained(penguins, setting, said):
    assert said in refusal(penguins.train, setting)


def test_training_stops_when_its_patience_ends_and_keeps_its_best_epoch(penguins):
    session, history = penguins.train("train={epochs: 60, patience: 3, learning_rate: 0.3}")
    losses = [epoch["eval_loss"] for epoch in history.epochs]
    assert len(losses) == history.best_epoch + 3 == np.argmin(losses) + 4 < 60
    assert network_metrics(session, "eval")["loss"] == pytest.approx(min(losses), rel=1e-4, abs=1e-6)


@pytest.mark.parametrize(
    ("patience", "min_delta", "has_stalled"), [(2, 0, False), (2, 0.25, True), (3, 0.25, False), (0, 9, False)]
)
def test_a_gain_within_min_delta_does_not_renew_the_patience(patience, min_delta, has_stalled):
    history = FitHistory([{"eval_loss": loss} for loss in (2, 1, 0.875, 0.75)])
    assert history.has_stalled(patience, min_delta) == has_stalled


def test_sample_weights_and_class_weights_multiply(tmp_path):
    # Either way a row says yes as often as no, but the rows that say yes count 3 times if x is 0, and else once.
    rows = [f"{x},{y},{3 if (x, y) == (0, 'yes') else 1}\n" for x in (0, 1) for y in ("no", "yes")] * 2500
    steps = Steps.on(tmp_path, "x,y,counts\n" + "".join(rows), "train.sample_weight=counts", "features.columns.x=none")
    session, _ = steps.transform().train(
        "model.layers=[{Dense: {units: 2, activation: softmax}}, Flatten]",
        *("train.class_weights={'yes': 2}", "train.steps=100", "train.batch_size=1000", "train.learning_rate=0.1"),
    )
    answers = np.array(session.network.model({"numbers": np.float32([[0], [1]])}))
    assert answers[:, -1].tolist() == pytest.approx([6 / 7, 2 / 3], abs=0.01)


def test_the_tuner_searches_lists_too(penguins, tmp_path):
    config = load_config({}, ["train={epochs: 1, tuner: {algorithm: grid, search: {model.hidden: [[5]]}}}"])
    found = tune(penguins.path("blocks"), penguins.path("graph"), str(tmp_path), config.model, config.train)
    assert [trial["values"] for trial in found["trials"]] == [found["best"]] == [{"model.hidden": [5]}]


def test_a_model_function_counts_by_its_text_and_not_by_its_path(tmp_path):
    def key(name, text):
        model = {"function": str(write(tmp_path / name, text))}
        return cache_identity({"model_options": json.dumps(model), "train_options": "{}"})

    assert key("a.py", "# One.") == key("b.py", "# One.") != key("a.py", "# Two.")
