"""The default model's sizes: one architecture, which follows smoothly from the rows, the columns and the effort."""

import dataclasses

import numpy as np
import pytest
from specs import BINARY, KIND, PRICE, categories_of, numbers_of

from rowmill.components.formats.preprocessing import TokenBag
from rowmill.components.trainer.input_spec import InputSpec
from rowmill.components.trainer.options import ModelOptions, TrainOptions
from rowmill.components.trainer.presets import PRESETS, choose_hyperparameters

SPECS = {
    "numbers": InputSpec(numbers_of(28), (), [BINARY]),
    "ids": InputSpec((), categories_of(50_000, 150), [PRICE]),
    "mixed": InputSpec(numbers_of(13), categories_of(*[40] * 26), [KIND]),
}
MIXED = InputSpec(numbers_of(10), categories_of(5, 30), [BINARY])


def sizes_of(rows, spec=MIXED, model=None, eval_rows=None, **train):
    return choose_hyperparameters(rows, spec, ModelOptions(**model or {}), TrainOptions(**train), eval_rows)


def largest_ratio(values):
    """Of two neighbours, the larger over the smaller. Two zeros count as equal."""
    return np.exp(np.abs(np.diff(np.log(np.array(values) + 1e-12)))).max()


@pytest.mark.parametrize("effort", PRESETS)
@pytest.mark.parametrize("name", SPECS)
def test_no_size_jumps_between_100_rows_and_100_million(name, effort):
    """Neighbours differ by 3% in their rows, so whatever more they differ by is a size's own rounding."""
    ladder = [sizes_of(int(rows), SPECS[name], effort=effort) for rows in np.geomspace(100, 1e8, 470)]
    limits = {
        **dict.fromkeys(("learning_rate", "embedding_size", "pooled_size", "binned_size", "dropout", "warm_up"), 1),
        **dict.fromkeys(("column_dropout", "slack"), 1.03),
        **dict.fromkeys(("bins", "patience"), 4 / 3),  # Small whole numbers.
        **dict.fromkeys(("batch_size", "epochs"), 2),  # A power of two, and from 2 to 1.
        "steps": 2.1,  # They follow the batch size.
    }
    for size, limit in limits.items():
        assert largest_ratio([getattr(sizes, size) for sizes in ladder]) <= limit + 1e-9, size
    assert largest_ratio([sizes.members * sizes.epochs for sizes in ladder]) <= 2 + 1e-9  # They share one budget.
    assert np.abs(np.diff([sizes.hidden for sizes in ladder], axis=0)).max() <= 16
    assert largest_ratio([max(sizes.max_trees, 100) for sizes in ladder]) < 1.05  # Fewer trees would add nothing.


@pytest.mark.parametrize("rows", [300, 30_000, 3_000_000])
def test_more_effort_never_gets_less_of_anything(rows):
    quick, normal, best = (sizes_of(rows, effort=effort) for effort in ("quick", "normal", "best"))
    for less, more in ((quick, normal), (normal, best)):
        assert less.epochs < more.epochs and less.members <= more.members and less.max_trees <= more.max_trees
        assert less.hidden <= more.hidden and less.bins == more.bins
    assert sizes_of(rows) == normal


def test_more_rows_get_larger_batches_fewer_epochs_and_fewer_members_of_the_same_model():
    small, middle, huge = (sizes_of(rows, SPECS["numbers"]) for rows in (500, 50_000, 3_000_000_000))
    assert small.batch_size < middle.batch_size < huge.batch_size == PRESETS["normal"].max_batch_size
    assert small.epochs > middle.epochs > huge.epochs == 1 and small.patience > huge.patience
    assert small.members >= middle.members > huge.members == 1
    assert 0 < small.bins < middle.bins == huge.bins and small.hidden < middle.hidden == huge.hidden


def test_what_the_config_sets_holds_at_any_size():
    model = {"members": 3, "bins": 8, "hidden": [5, 7], "embedding_size": 2, "trees": 9, "dropout": 0.1}
    for rows in (100, 5_000_000):
        sizes = sizes_of(rows, model=model, epochs=4, batch_size=50)
        assert (sizes.members, sizes.bins, sizes.hidden, sizes.embedding_size) == (3, 8, (5, 7), 2)
        assert (sizes.max_trees, sizes.dropout, sizes.column_dropout) == (9, 0.1, 0)
        assert (sizes.epochs, sizes.batch_size) == (4, 50)


def test_quick_learns_from_a_bounded_share_of_a_huge_table_unless_epochs_are_set():
    assert sizes_of(50_000_000, effort="quick").rows_in(0) == pytest.approx(2_000_000, rel=0.01)
    assert sizes_of(50_000_000, effort="quick", epochs=1).rows_in(0) == sizes_of(50_000_000).rows_in(0) == 50_000_000


def test_training_ends_at_a_level_eval_loss_only_if_the_config_leaves_its_length_open():
    assert sizes_of(5_000_000).may_level_off
    for stated in ({"epochs": 1}, {"steps": 500}, {"patience": 0}, {"monitor": "auc"}):
        assert not sizes_of(5_000_000, **stated).may_level_off


def test_few_categories_get_longer_embeddings_in_the_ensemble_alone():
    assert [sizes_of(5000, SPECS[name]).embedding_size for name in ("ids", "mixed")] == [16, 8]
    assert sizes_of(5000, SPECS["ids"], {"type": "mlp"}).embedding_size == 8


def test_class_weights_text_and_a_second_label_select_no_other_model():
    plain = sizes_of(2000, eval_rows=200)
    assert plain.folds == plain.members > 1 and plain.bins and plain.max_trees
    assert sizes_of(2000, eval_rows=200, class_weights="balanced") == plain

    with_text = dataclasses.replace(MIXED, bags=(TokenBag("review", "text", ["good", "bad"], [1.0, 1.0], 8),))
    one_more_column = pytest.approx(plain.column_dropout * 13 / 12)
    assert sizes_of(2000, with_text, eval_rows=200) == dataclasses.replace(plain, column_dropout=one_more_column)

    two_labels = dataclasses.replace(MIXED, labels=[BINARY, PRICE])
    assert sizes_of(2000, two_labels, eval_rows=200) == dataclasses.replace(plain, max_trees=0)


def test_large_tables_and_own_losses_get_no_trees():
    def trees(rows, **train):
        return sizes_of(rows, SPECS["numbers"], **train).max_trees

    assert trees(5000) > trees(500_000) > trees(5_000_000) == trees(5000, loss="hinge") == 0


def test_trees_do_not_water_down_class_weights_that_calibration_is_to_leave_in():
    assert sizes_of(5000, model={"calibrate": False}).max_trees
    assert not sizes_of(5000, model={"calibrate": False}, class_weights="balanced").max_trees
