"""Whether scores earn a blessing, and the reasons that are given."""

import pytest

from rowmill.components.evaluator.baseline_check import check_against_baseline
from rowmill.components.evaluator.blessing import ServingModel, Verdict, check_model
from rowmill.components.evaluator.options import BlessingOptions
from rowmill.components.formats.evaluation import ServingComparison, SliceScores, SplitScores
from support import refusal

METRICS = {"loss": 0.5, "accuracy": 0.75, "auc": 0.875}
NO_SERVING_MODEL = "There is no serving model to compare with."
WORSE = "This model is worse than the serving one. "
PLANS = [
    SliceScores(value="basic", rows=1200, metrics={"accuracy": 0.5}),
    SliceScores(value="pro", rows=30, metrics={"accuracy": 1, "auc": 1}),
]


def serving(scores, is_unseen=True, **facts):
    """A model with these scores on 1,230 rows, where chance explains 0.05."""

    def compare(_split, metric, max_drop):
        found = {"metric": metric, "rows": 1230, "allowed": 0.05 if max_drop is None else max_drop}
        return (
            ServingComparison(ours=METRICS[metric], theirs=scores[metric], is_unseen=is_unseen, **found)
            if metric in scores
            else None
        )

    return ServingModel(compare, **facts)


def verdict(metrics=METRICS, other=None, **options):
    own = {name: value for name, value in metrics.items() if name != "f1_score"}
    scores = SplitScores(rows=1230, metrics=metrics, baseline=own, slices={"plan": PLANS})
    return check_model({"test": scores}, BlessingOptions(**options), other, {"f1_score": "higher"})


def test_with_no_checks_a_model_is_blessed():
    found = verdict()
    assert found.failures == []
    assert found.reasons == [NO_SERVING_MODEL]


@pytest.mark.parametrize(
    ("thresholds", "is_met", "said"),
    [
        ({"accuracy": 0.75}, True, "accuracy is 0.75, at least 0.75"),
        ({"accuracy": 0.76}, False, "accuracy is 0.75, below the least allowed, 0.76"),
        ({"loss": 0.5}, True, "loss is 0.5, at most 0.5"),
        ({"loss": 0.4}, False, "loss is 0.5, above the most allowed, 0.4"),
        ({"auc": {"min": 0.8, "max": 0.9}}, True, "auc is 0.875, at least 0.8 and at most 0.9"),
        ({"auc": {"max": 0.8}}, False, "auc is 0.875, above the most allowed, 0.8"),
    ],
)
def test_a_threshold_is_the_worst_value_that_is_blessed(thresholds, is_met, said):
    found = verdict(thresholds=thresholds)
    assert (not found.failures, found.reasons[0]) == (is_met, f"The test {said} (evaluate.thresholds).")


def test_slices_are_held_to_a_threshold_only_if_asked_and_only_where_it_is_defined():
    assert verdict(thresholds={"accuracy": 0.7, "auc": {"min": 0.8, "slices": True}}).failures == []
    assert verdict(thresholds={"accuracy": {"min": 0.7, "slices": True}}).reasons == [
        "Where 'plan' is basic (1,200 test rows), the accuracy is 0.5, below the least allowed, 0.7 "
        "(evaluate.thresholds)."
    ]


@pytest.mark.parametrize(
    ("theirs", "options", "kind", "ending"),
    [
        (0.75, {}, "passed", "0.75."),
        (0.875, {"max_drop": 0}, "passed", "0.875."),
        (1, {"max_drop": 0.125}, "passed", "1: worse by 0.125, and evaluate.max_drop allows 0.125."),
        (1, {"max_drop": 0.1}, "failures", "1: worse by 0.125, and evaluate.max_drop allows 0.1."),
        (1, {"max_drop": 0.1, "gates": "warn"}, "failures", "1: worse by 0.125, and evaluate.max_drop allows 0.1."),
        (0.9, {}, "passed", "0.9: worse by 0.025, and chance explains up to 0.05."),
        (0.9, {"gates": "warn"}, "passed", "0.9: worse by 0.025, and chance explains up to 0.05."),
        (1, {}, "failures", "1: worse by 0.125, and chance explains up to 0.05."),
        (1, {"gates": "warn"}, "waived", "1: worse by 0.125, and chance explains up to 0.05."),
    ],
)
def test_the_serving_model_is_compared_by_the_main_metric(theirs, options, kind, ending):
    found = verdict(other=serving({"auc": theirs}), **options)
    said = f"On 1,230 test rows that neither model was trained on, the auc is 0.875, and the serving model's {ending}"
    assert getattr(found, kind) == found.reasons == [said if kind == "passed" else WORSE + said]
    assert bool(found.failures) == (kind == "failures")


def test_a_model_that_ranks_as_well_and_answers_worse_is_refused_unless_its_threshold_differs():
    scores = {"auc": 0.875, "accuracy": 0.97}
    (said,) = verdict(other=serving(scores)).failures
    assert said.startswith(WORSE) and "the accuracy is 0.75, and the serving model's 0.97" in said
    assert verdict(other=serving(scores, has_same_thresholds=False)).failures == []
    assert verdict(other=serving(scores), metric="auc").failures == []


def test_rounding_is_no_drop_even_if_none_is_allowed():
    assert verdict(other=serving({"auc": 0.875 + 1e-15}), max_drop=0).failures == []
    assert verdict(other=serving({"auc": 0.875 + 1e-6}), max_drop=0).failures[0].startswith(WORSE)


def test_a_higher_loss_is_a_drop():
    assert verdict(other=serving({"loss": 0.75}), metric="loss", max_drop=0).failures == []
    assert "worse by 0.25" in verdict(other=serving({"loss": 0.25}), metric="loss", max_drop=0).failures[0]


@pytest.mark.parametrize(
    ("other", "why"),
    [
        (serving({}, why_incomparable="it has other outputs"), "it has other outputs"),
        (serving({}), "the auc is undefined for it on the test rows"),
    ],
)
def test_models_that_cannot_be_compared_pass_no_gate(other, why):
    said = f"The serving model cannot be compared with this one: {why}. "
    assert verdict(other=other).failures[0].startswith(said)
    assert verdict(other=other, gates="warn", max_drop=1).failures[0].startswith(said)
    waived = verdict(other=other, gates="warn")
    assert waived.failures == [] and waived.waived == verdict(other=other).failures


def test_rows_that_the_serving_model_may_have_learned_can_clear_a_model_but_not_excuse_it():
    cleared = verdict(other=serving({"auc": 0.875}, is_unseen=False))
    assert cleared.failures == [] and "that the serving model may have been trained on" in cleared.passed[0]
    (said,) = verdict(other=serving({"auc": 1}, is_unseen=False)).failures
    assert said.startswith("This model may be worse than the serving one: no rows are known to be new to both.")


def test_there_may_be_no_other_model():
    assert verdict(max_drop=0).passed == [NO_SERVING_MODEL]
    assert verdict(other=serving({}, is_same_model=True), max_drop=0).reasons == ["This model is serving already."]


def test_scores_that_are_undefined_earn_no_blessing():
    assert verdict({"accuracy": 0.5}).failures == ["Some of the model's predictions for test rows are not numbers."]
    assert verdict({"loss": 0.1, "accuracy": 1}, thresholds={"auc": 0.5}).failures == [
        "The test rows' labels are all the same, so auc is undefined."
    ]


@pytest.mark.parametrize(
    ("splits", "asked", "chosen"),
    [(["eval", "test"], None, "test"), (["eval"], None, "eval"), (["eval", "test"], "eval", "eval")],
)
def test_which_split_decides(splits, asked, chosen):
    scores = SplitScores(rows=1, metrics=METRICS, baseline=METRICS)
    assert check_model(dict.fromkeys(splits, scores), BlessingOptions(split=asked)).split == chosen


def test_with_no_rows_a_model_is_blessed_only_if_the_gates_warn():
    cause = "There are no labelled eval or test rows to score, so the model"
    assert check_model({}, BlessingOptions()).failures == [
        f"{cause} cannot be checked. Hold some out (split), or set evaluate.gates to warn."
    ]
    warned = check_model({}, BlessingOptions(gates="warn"))
    assert (warned.failures, warned.warnings) == ([], [f"{cause} was not checked."])
    assert check_model({}, BlessingOptions(split="test", max_drop=0)).failures == [
        "There are no labelled test rows to score, so the checks under evaluate cannot be met. Change the split."
    ]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"thresholds": {"rmse": 1}}, "evaluate.thresholds: this model has no metric 'rmse'. Choose among loss"),
        ({"metric": "r2"}, "evaluate.metric: this model has no metric 'r2'"),
        ({"thresholds": {"f1_score": {"min": 0.5, "slices": True}}}, "with slices cannot go by f1_score"),
        ({"metric": "f1_score"}, "evaluate.metric cannot go by f1_score, from train.metrics"),
    ],
)
def test_a_metric_that_cannot_decide_is_refused(options, said):
    assert said in refusal(verdict, METRICS | {"f1_score": 0.5}, **options)


def test_slices_that_cannot_be_judged_are_named_and_none_at_all_is_a_refusal():
    warnings = verdict(thresholds={"auc": {"min": 0.8, "slices": True}}).warnings
    assert warnings == ["Where 'plan' is basic, the auc is undefined, and not checked."]
    assert "No slice has a loss" in verdict(thresholds={"loss": {"max": 1, "slices": True}}).failures[0]


def test_a_baseline_to_beat_needs_held_out_rows():
    assert "cannot be checked" in check_model({}, BlessingOptions(baseline="forecast")).failures[0]
    assert not check_model({}, BlessingOptions(baseline="forecast", gates="warn")).failures


def test_an_undefined_metric_of_one_among_several_labels_is_a_refusal():
    found = verdict(METRICS | {"accuracy/a": 0.9}, thresholds={"precision/a": 0.5})
    assert found.failures == ["The model flags none of the test rows, so precision/a is undefined."]


def test_a_score_that_is_not_a_number_meets_no_threshold():
    found = verdict(METRICS | {"f1_score": float("nan")}, thresholds={"f1_score": 0.5})
    assert found.failures == ["The test f1_score is not a number (evaluate.thresholds)."]


@pytest.mark.parametrize(
    ("theirs", "options", "kind"),
    [(11, {}, "passed"), (9.8, {}, "warnings"), (9, {}, "failures"), (9.8, {"key": "store"}, "failures")],
)
def test_a_key_that_was_asked_for_must_be_beaten_and_one_that_was_found_kept_up_with(theirs, options, kind):
    ours = {"rmse": 10, "r2": 0.5}
    baseline = {"baseline": {"rmse": theirs}, "baseline_name": "the mean of each store", "baseline_rows": 500}
    scores = SplitScores(rows=500, metrics=ours, beside_baseline=ours, **baseline)
    found = Verdict("test")
    check_against_baseline(scores, BlessingOptions(**options), found, lambda metric: 0.5)
    (said,) = getattr(found, kind)
    assert found.reasons == [said] and f"store on the 500 test rows: its rmse is 10 against {theirs}." in said
