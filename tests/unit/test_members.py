"""The parts of the default model: members in folds, feature crosses, a residual offset, and boosted trees."""

import dataclasses
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from specs import BINARY, KIND, PRICE, categories_of, compiled_to_train, drawn, network_of, numbers_of

from rowmill.components.formats.preprocessing import FIRST_VALUE_ROW, NumericInput
from rowmill.components.metrics.scores import perfect_outputs
from rowmill.components.trainer.boosting import binning
from rowmill.components.trainer.boosting import forest as boosting
from rowmill.components.trainer.boosting.losses import LabelLoss
from rowmill.components.trainer.calibration import Blend, fit_blend
from rowmill.components.trainer.feature_crosses import choose_crosses
from rowmill.components.trainer.input_spec import InputSpec
from rowmill.components.trainer.networks.bins import place_bins
from rowmill.components.trainer.networks.final_layers import add_final_layers
from rowmill.components.trainer.options import TrainOptions
from rowmill.components.trainer.post_training.final_model import _known_share
from rowmill.components.trainer.residual_offset import ResidualOffset, choose_residual_offset
from rowmill.components.trainer.training.fit_loop import FitHooks, fit
from rowmill.components.trainer.training.folds import fold_keys
from rowmill.components.trainer.training.objective import row_loss_functions
from rowmill.pipeline import load_config
from support import refusal

CATEGORIES = categories_of(5, 30, 4)


def spec_of(label, crosses=((0, 2),)):
    return InputSpec(numbers_of(3), CATEGORIES, [label], crosses=crosses)


@pytest.mark.parametrize(
    ("label", "offset", "rows"), [(PRICE, ResidualOffset(1, 0.7), 500), (KIND, None, 500), (BINARY, None, 50_000_000)]
)
def test_the_members_that_train_are_those_that_are_served(label, offset, rows):
    spec, random = spec_of(label), np.random.default_rng(0)
    inputs = drawn(spec, 9)
    network, _ = network_of(spec, place_bins(inputs["numbers"], inputs["numbers"], spec, 4), offset, rows)
    for weight in network.model.trainable_weights:
        weight.assign(random.normal(0, 0.2, weight.shape))
    assert set(map(id, network.trained.trainable_weights)) == set(map(id, network.model.trainable_weights))
    np.testing.assert_allclose(np.mean(network.trained(inputs), axis=1), network.model(inputs), atol=1e-5)


def test_column_dropout_hides_a_number_with_its_flag_and_its_bins_and_only_in_training():
    spec = InputSpec((*numbers_of(2), NumericInput("x0", 0, "is_missing")), (), [PRICE])
    sample = drawn(spec, 50)["numbers"] * [1, 1, 0]
    network, _ = network_of(spec, place_bins(sample, sample, spec, 4), members=2, binned_size=2, column_dropout=0.25)
    dropout = network.trained.get_layer("column_dropout")
    features = np.ones((2, 512, 7), np.float32)  # x0, x1, x0's flag, and two values from the bins of each.
    dropped = np.concatenate([dropout(features, training=True) for _step in range(16)], axis=1)
    assert (dropped == dropped[:, :, [0, 1, 0, 0, 0, 1, 1]]).all()
    assert np.unique(dropped).tolist() == pytest.approx([0, 4 / 3])
    is_hidden = dropped == 0
    assert is_hidden.mean() == pytest.approx(0.25, abs=0.02)
    assert (is_hidden[:, :, 0] & is_hidden[:, :, 1]).mean() == pytest.approx(
        1 / 16, abs=0.01
    )  # Each column on its own,
    assert (is_hidden[0] & is_hidden[1]).mean() == pytest.approx(1 / 16, abs=0.01)  # and each member.
    assert (np.array(dropout(features)) == 1).all() and dropout not in network.model.layers


@pytest.mark.slow
@pytest.mark.ci
def test_products_of_embeddings_learn_ratings_of_a_low_rank_for_pairs_that_they_never_saw():
    """With no hidden layer, nothing else in the network lets a user's effect depend on the item."""
    spec, random = InputSpec((), categories_of(60, 50), [PRICE]), np.random.default_rng(0)
    factors = random.normal(size=(spec.embedding_rows, 2))
    pairs = random.permutation(np.unique(drawn(spec, 20_000)["categories"], axis=0))
    ratings = (factors[pairs].prod(axis=1).sum(axis=1, keepdims=True) / np.sqrt(2)).astype(np.float32)
    network, sizes = network_of(spec, rows=2400, batch_size=100, steps=240, hidden=(), members=1, column_dropout=0)
    model = compiled_to_train(network, spec, sizes)
    fit(model, ({"categories": pairs[:2400]}, ratings[:2400]), sizes, TrainOptions(), FitHooks(is_quiet=True))
    errors = np.array(network.model({"categories": pairs[2400:]})) - ratings[2400:]
    assert np.mean(errors**2) < 0.1 * ratings.var()


def test_a_member_learns_nothing_from_its_fold():
    (loss,), outputs = (
        row_loss_functions([PRICE], False, TrainOptions(), folds=2),
        np.array([[[5.0], [1.0], [7.0], [1.0]]], np.float32),
    )
    assert [float(loss(np.array([[1.0, fold]], np.float32), outputs)[0]) for fold in (0, 1)] == [0, (16 + 36) / 2]


def test_crosses_are_chosen_only_where_they_say_more_than_their_parts():
    rows, random = drawn(spec_of(PRICE), 4000)["categories"], np.random.default_rng(1)
    additive = random.normal(size=60)[rows].sum(axis=1, keepdims=True) + random.normal(size=(4000, 1))
    assert choose_crosses(CATEGORIES, rows, additive, 4) == ()
    crossed = additive + random.normal(size=(60, 60, 1))[rows[:, 1], rows[:, 2]]
    assert choose_crosses(CATEGORIES, rows, crossed, 4) == ((1, 2),)


def test_each_pair_of_a_cross_has_its_own_embedding_row_which_the_network_finds_in_integers():
    spec = spec_of(PRICE, crosses=((0, 2), (1, 2)))
    codes = np.array(list(np.ndindex(7, 32, 6)))  # With the rows for unknown and missing.
    categories = (codes + [category.first_row for category in CATEGORIES]).astype(np.int32)
    wanted = np.c_[categories, 45 + 6 * codes[:, 0] + codes[:, 2], 45 + 7 * 6 + 6 * codes[:, 1] + codes[:, 2]]
    assert np.unique(wanted).tolist() == list(range(spec.embedding_rows))
    assert (spec.cross_rows.appended_to(categories) == wanted).all()
    network, _ = network_of(spec)
    rows = np.array(keras.Model(network.model.input["categories"], network.inputs["categories"])(categories))
    assert rows.dtype == np.int32 and (rows == wanted).all()


def test_a_residual_offset_is_measured_on_the_rows_that_have_it():
    random = np.random.default_rng(0)
    numbers = (NumericInput("x", 0, "z_score"), NumericInput("lag", 0, "z_score"), NumericInput("lag", 0, "is_missing"))
    targets, is_missing = random.normal(size=(3000, 1)), random.random((3000, 1)) < 0.4
    values = np.c_[targets + random.normal(size=(3000, 1)), np.where(is_missing, 0, targets / 2), is_missing]
    assert choose_residual_offset(InputSpec(numbers, (), [PRICE]), values, targets) == pytest.approx((1, 2.0))
    assert choose_residual_offset(InputSpec(numbers[:1], (), [PRICE]), values[:, :1], targets) is None


def table_of(spec, inputs):
    (label,) = spec.labels
    numbers, categories = inputs["numbers"], inputs["categories"]
    rule = (numbers[:, 0] > 0.3) & (numbers[:, 1] < 0)
    targets = (rule + (categories[:, 1] % 2 == 0) * (label is not BINARY)).astype(np.float32)[:, None]
    rows = spec.cross_rows.appended_to(categories)
    weights = np.ones(len(rows), np.float32)
    loss = LabelLoss(label, perfect_outputs(label, targets).T)
    return binning.BoostingTable(numbers, rows, spec.embedding_rows, weights, loss)


def table_of_noise():
    spec = spec_of(PRICE)
    noise = np.random.default_rng(2).normal(size=(1, 1000)).astype(np.float32)
    return dataclasses.replace(table_of(spec, drawn(spec, 1000)), loss=LabelLoss(PRICE, noise))


@pytest.mark.parametrize("label", [PRICE, BINARY, KIND], ids=lambda label: label.task)
def test_trees_learn_a_rule_and_their_layers_compute_them(label):
    spec = spec_of(label)
    network, _ = network_of(spec)
    inputs = drawn(spec, 300, 1)
    forest, held_out = boosting.boost(table_of(spec, drawn(spec, 1500)), np.arange(1500) % 4, 120, 0)
    new = table_of(spec, inputs)
    inputs["numbers"][0] = next(
        value for splits in forest.splits for column, value in splits if column == 0
    )  # On a split.
    columns = np.c_[inputs["numbers"], forest.means[new.category_rows].reshape(300, -1)]
    sums = sum(
        leaves[sum((columns[:, column] > value) << level for level, (column, value) in enumerate(splits))]
        for splits, leaves in zip(forest.splits, forest.leaves, strict=True)
    )
    blend = Blend(0.3, 0.8, np.linspace(-0.1, 0.2, label.outputs))
    wanted = blend.outputs(label, np.array(network.model(inputs)), sums)
    np.testing.assert_allclose(add_final_layers(network, [label], [blend], forest, None)(inputs), wanted, atol=1e-5)
    alone = Blend(0, 1, 0).outputs(label, np.zeros_like(sums), sums)
    assert len(held_out) == 1500 and np.abs(alone - new.loss.targets.T).mean() < 0.05


def test_trees_do_not_depend_on_the_cores_and_learn_no_noise_from_a_categorys_own_label(monkeypatch):
    table, found = table_of_noise(), []
    for cores in (1, 3):
        monkeypatch.setattr(boosting, "available_cores", lambda cores=cores: cores)
        found.append(boosting.boost(table, np.arange(1000) % 4, 500, 0))
    (forest, held_out), (other, _) = found
    assert forest.splits == other.splits and all(map(np.array_equal, forest.leaves, other.leaves))
    assert (
        len(forest.splits) <= 50 and np.mean((held_out.T - table.loss.targets) ** 2) < 1.02 * table.loss.targets.var()
    )


def test_trees_keep_growing_where_new_rows_repeat_known_ones():
    """Only a copy can tell such a label, and held-out rows have none."""
    table, folds = table_of_noise(), np.arange(1000) % 4
    assert len(boosting.boost(table, folds, 100, 0)[0].splits) <= 50
    assert len(boosting.boost(table, folds, 100, 0, known_share=0.5)[0].splits) == 100


@pytest.mark.parametrize(
    ("folds", "random_splits", "share"), [(4, ["eval"], 5 / 8), (4, ["eval", "test"], 0), (0, [], 0)]
)
def test_new_rows_are_expected_to_repeat_known_ones_unless_a_random_split_keeps_copies_out(folds, random_splits, share):
    session = SimpleNamespace(
        hyperparameters=SimpleNamespace(folds=folds),
        blocks=SimpleNamespace(random_splits=random_splits),
        fold_keys=np.array([1, 1, 1, 2, 2, 3, 4, 5]),
    )
    assert _known_share(session) == share


def test_copies_of_a_row_share_a_fold_and_rows_that_are_equal_by_chance_do_not():
    random = np.random.default_rng(0)

    def keys_for_each_row(inputs, labels):
        return len(set(fold_keys(inputs.astype("f"), labels[:, None].astype("f")))) / len(inputs)

    copies = np.repeat(random.normal(size=(200, 6)), 5, axis=0)
    assert keys_for_each_row(copies, copies[:, 0] > 0) == 1 / 5
    assert keys_for_each_row(copies, np.arange(1000) % 5 < 2) == 1  # Copies would have one label.
    categories = random.integers(4, size=(1000, 2))
    assert keys_for_each_row(categories, categories[:, 0] < categories[:, 1]) == 1


def test_held_out_rows_of_one_class_only_undo_the_class_weights():
    label, outputs = dataclasses.replace(BINARY, shares=[0.98, 0.02]), np.full((150, 1), 0.5)
    blend = fit_blend(label, np.zeros((150, 1)), outputs, np.ones(150), class_weights=np.array([1 / 0.98, 1 / 0.02]))
    assert blend.outputs(label, outputs).mean() == pytest.approx(0.02, rel=0.01)


def test_no_cross_is_chosen_whose_shift_a_float32_would_round():
    random, sizes = np.random.default_rng(0), (10_000, 10_000, 10_000, 20, 800)
    for skipped, wanted in ((0, ()), (3, ((0, 1),))):
        categories = categories_of(*sizes[skipped:])
        first_rows = [category.first_row + FIRST_VALUE_ROW for category in categories]
        rows = np.stack([first_row + random.integers(4, size=60_000) for first_row in first_rows], axis=1)
        assert choose_crosses(categories, rows, (rows[:, -2:].sum(axis=1) % 2)[:, None].astype(float), 1) == wanted


@pytest.mark.parametrize("setting", ["train.loss=hinge", "data.label=[y, z]"])
def test_trees_that_the_model_cannot_have_are_refused(setting):
    config = load_config({"data": {"label": "y"}, "model": {"trees": 5}}, [setting])
    assert "model.trees needs the default model" in refusal(config.check_runnable)


def test_class_weights_rule_out_trees_only_where_the_network_trains_with_them():
    document = {"data": {"path": "rows.csv", "label": "y"}, "train": {"class_weights": "balanced"}}
    load_config(document, ["model.trees=5"]).check_runnable()
    uncalibrated = load_config(document, ["model={trees: 5, calibrate: false}"])
    assert "model.trees needs the default model" in refusal(uncalibrated.check_runnable)


def test_no_split_lies_on_a_value_that_a_grid_has_skipped():
    edges = binning.bin_edges(np.float32([0, 2, 6, 12, 20]), 16)
    assert len(edges) == 4 and np.abs(edges - edges.round()).min() > 0.01
