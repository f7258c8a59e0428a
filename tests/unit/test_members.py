"""The parts of the default model: members in folds, feature crosses, a residual offset, and boosted trees."""

import dataclasses

import numpy as np
import pytest
from scipy import special

from rowmill.components.formats.preprocessing import CategoricalInput, FittedLabel, NumericInput, assign_embedding_rows
from rowmill.components.metrics.scores import perfect_outputs
from rowmill.components.records.features import Feature
from rowmill.components.trainer.boosting import binning
from rowmill.components.trainer.boosting import forest as boosting
from rowmill.components.trainer.calibration import Blend, fit_blend
from rowmill.components.trainer.design import InputSpec, choose_hyperparameters, max_trees
from rowmill.components.trainer.feature_crosses import choose_crosses, cross_weights, crosses_in
from rowmill.components.trainer.networks.building import build_network
from rowmill.components.trainer.networks.final_layers import add_final_layers
from rowmill.components.trainer.options import ModelOptions, TrainOptions
from rowmill.components.trainer.residual_offset import ResidualOffset, choose_residual_offset
from rowmill.components.trainer.training.folds import fold_keys
from rowmill.components.trainer.training.objective import row_loss_functions
from rowmill.pipeline import load_config
from support import refusal

PRICE = FittedLabel(Feature("y", "float"), "regression", means=[0.0], scales=[1.0])
BINARY = FittedLabel(Feature("y", "integer"), "binary", [0, 1], shares=[0.5, 0.5])
KIND = FittedLabel(Feature("y", "integer"), "multi-class", [0, 1, 2], shares=[1 / 3] * 3)
CATEGORIES = tuple(
    assign_embedding_rows([CategoricalInput(name, "hash", size) for name, size in (("a", 5), ("b", 30), ("c", 4))])
)


def drawn(rows, seed=0):
    random = np.random.default_rng(seed)
    categories = np.stack([one.first_row + 2 + random.integers(one.size, size=rows) for one in CATEGORIES], axis=1)
    return {"numbers": random.normal(size=(rows, 3)).astype(np.float32), "categories": categories.astype(np.int32)}


def network_of(label, **changes):
    shape = InputSpec(3, CATEGORIES, [label])
    design = dataclasses.replace(
        choose_hyperparameters(500, shape, ModelOptions(), TrainOptions(), pairs=((0, 2),), eval_rows=50), **changes
    )
    return build_network(shape, ModelOptions(), design), design


@pytest.mark.parametrize(("label", "changes"), [(PRICE, {"residual_offset": ResidualOffset(1, 0.7)}), (KIND, {})])
def test_the_members_that_train_are_those_that_are_served(label, changes):
    network, random = network_of(label, **changes)[0], np.random.default_rng(0)
    for weight in network.model.trainable_weights:
        weight.assign(random.normal(0, 0.2, weight.shape))
    network.model.get_layer("bins").kernel.assign(random.normal(size=network.model.get_layer("bins").kernel.shape))
    assert set(map(id, network.trained.trainable_weights)) == set(map(id, network.model.trainable_weights))
    np.testing.assert_allclose(np.mean(network.trained(drawn(9)), axis=1), network.model(drawn(9)), atol=1e-5)


def test_a_member_learns_nothing_from_its_fold():
    (loss,), outputs = (
        row_loss_functions([PRICE], False, TrainOptions(), folds=2),
        np.array([[[5.0], [1.0], [7.0], [1.0]]], np.float32),
    )
    assert [float(loss(np.array([[1.0, fold]], np.float32), outputs)[0]) for fold in (0, 1)] == [0, (16 + 36) / 2]


def test_no_size_changes_in_a_jump_from_50_rows_to_a_million():
    def sizes(rows):
        design = choose_hyperparameters(rows, InputSpec(10, (), [BINARY]), ModelOptions(), TrainOptions())
        return design.epochs, design.hidden[0], design.bins, design.members, design.dropout, design.input_dropout

    found = np.array([sizes(int(rows)) for rows in np.geomspace(50, 999_999, 200)])
    assert np.abs(np.diff(np.log(found), axis=0)).max() < np.log(1.51)


def test_pairs_are_chosen_only_where_they_say_more_than_their_parts():
    rows, random = drawn(4000)["categories"], np.random.default_rng(1)
    additive = random.normal(size=60)[rows].sum(axis=1, keepdims=True) + random.normal(size=(4000, 1))
    assert choose_crosses(CATEGORIES, rows, additive, 4) == ()
    assert choose_crosses(CATEGORIES, rows, additive + random.normal(size=(60, 60, 1))[rows[:, 1], rows[:, 2]], 4) == (
        (1, 2),
    )
    kernel, bias = cross_weights(CATEGORIES, pairs := ((0, 2), (1, 2)))
    cells = rows @ kernel + bias
    assert (
        crosses_in(kernel) == pairs
        and len(np.unique(cells)) == 5 + 30 + 4 + 5 * 4 + 30 * 4
        and (cells[:, :3] == rows).all()
    )


def test_a_residual_offset_is_measured_on_the_rows_that_have_it():
    random, numbers = (
        np.random.default_rng(0),
        [NumericInput("x", 0, "z_score"), NumericInput("lag", 0, "z_score"), NumericInput("lag", 0, "is_missing")],
    )
    targets, is_missing = random.normal(size=3000), random.random(3000) < 0.4
    values = np.c_[targets + random.normal(size=3000), np.where(is_missing, 0, targets / 2), is_missing]
    assert choose_residual_offset(numbers, values, targets) == pytest.approx((1, 2.0))
    assert choose_residual_offset(numbers[:1], values[:, :1], targets) is None


def table_of(label, inputs, design):
    numbers, categories = inputs["numbers"], inputs["categories"]
    rule = (numbers[:, 0] > 0.3) & (numbers[:, 1] < 0)
    targets = (rule + (categories[:, 1] % 2 == 0) * (label is not BINARY)).astype(np.float32)[:, None]
    kernel, bias = cross_weights(CATEGORIES, design.crosses)
    cells = (categories @ kernel + bias).astype(np.int32)
    return binning.BoostingTable(
        numbers, cells, perfect_outputs(label, targets), np.ones(len(cells), np.float32), label, design.embedding_rows
    )


@pytest.mark.parametrize("label", [PRICE, BINARY, KIND], ids=lambda label: label.task)
def test_trees_learn_a_rule_and_their_layers_compute_them(label):
    (network, design), inputs = network_of(label), drawn(300, 1)
    forest, held_out = boosting.boost(table_of(label, drawn(1500), design), np.arange(1500) % 4, 120, 0)
    new = table_of(label, inputs, design)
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
    np.testing.assert_allclose(add_final_layers(network, [label], [blend], forest)(inputs), wanted, atol=1e-5)
    alone = Blend(0, 1, 0).outputs(label, np.zeros_like(sums), sums)
    assert len(held_out) == 1500 and np.abs(alone - new.targets).mean() < 0.05


def test_trees_do_not_depend_on_the_cores_and_learn_no_noise_from_a_categorys_own_label(monkeypatch):
    design, found = network_of(PRICE)[1], []
    table = dataclasses.replace(
        table_of(PRICE, drawn(1000), design), targets=np.random.default_rng(2).normal(size=(1000, 1)).astype("f")
    )
    for cores in (1, 3):
        monkeypatch.setattr(boosting, "available_cores", lambda cores=cores: cores)
        found.append(boosting.boost(table, np.arange(1000) % 4, 500, 0))
    (forest, held_out), (other, _) = found
    assert forest.splits == other.splits and all(map(np.array_equal, forest.leaves, other.leaves))
    assert len(forest.splits) <= 50 and np.mean((held_out - table.targets) ** 2) < 1.02 * table.targets.var()


def test_large_tables_and_own_losses_get_no_trees():
    def trees(rows, **train):
        shape, sections = InputSpec(20, (), [BINARY]), (ModelOptions(), TrainOptions(**train))
        return max_trees(choose_hyperparameters(rows, shape, *sections), shape, *sections)

    assert trees(5000) > trees(500_000) > trees(1_000_000) == trees(5000, loss="hinge") == 0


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


def test_no_pair_is_chosen_whose_cell_a_float32_would_round():
    random, sizes = np.random.default_rng(0), (10_000, 10_000, 10_000, 20, 800)
    for skipped, wanted in ((0, ()), (3, ((0, 1),))):
        categories = assign_embedding_rows(
            [CategoricalInput(str(at), "hash", size) for at, size in enumerate(sizes[skipped:])]
        )
        rows = np.stack([one.first_row + 2 + random.integers(4, size=60_000) for one in categories], axis=1)
        assert choose_crosses(categories, rows, (rows[:, -2:].sum(axis=1) % 2)[:, None].astype(float), 1) == wanted


def test_trees_that_the_model_cannot_have_are_refused():
    config = load_config({"data": {"label": "y"}, "model": {"trees": 5}, "train": {"class_weights": "balanced"}})
    assert "model.trees needs the default model" in refusal(config.check_runnable)


def test_the_mean_of_members_with_class_weights_is_as_honest_as_each_of_them():
    random, blend = np.random.default_rng(0), Blend(1, 0, np.array([-5.0]))
    by_member = special.expit(random.normal(0, 2, (1000, 1, 1)) + random.normal(size=(1000, 8, 1)))
    wanted, mean = blend.outputs(BINARY, by_member).mean(), by_member.mean(axis=1)
    assert blend.outputs(BINARY, mean).mean() < 0.85 * wanted
    assert blend.for_member_mean(BINARY, by_member).outputs(BINARY, mean).mean() == pytest.approx(wanted)


def test_no_split_lies_on_a_value_that_a_grid_has_skipped():
    edges = binning.bin_edges(np.float32([0, 2, 6, 12, 20]), 16)
    assert len(edges) == 4 and np.abs(edges - edges.round()).min() > 0.01


def test_members_of_their_own_get_an_epoch_however_many_rows_there_are():
    assert (
        choose_hyperparameters(80_000_000, InputSpec(3, (), [PRICE]), ModelOptions(shared=False), TrainOptions()).epochs
        == 1
    )


def test_an_uncalibrated_blend_is_a_plain_mean():
    blend = Blend(0.5, 1.5, np.array([-0.4])).uncalibrated()
    assert (blend.network, blend.trees, blend.offsets.tolist()) == (0.25, 0.75, [0])
