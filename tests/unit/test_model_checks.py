"""How a span's labels are judged, which rows two models are compared on, and what is put down to chance."""

import math

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from rowmill.components.evaluator.accumulators import PredictedRows, SplitAccumulator
from rowmill.components.evaluator.blessing import Verdict
from rowmill.components.evaluator.options import BlessingOptions
from rowmill.components.evaluator.paired import PairedComparer
from rowmill.components.evaluator.skill import SkillEvidence, check_skill
from rowmill.components.evaluator.spans import check_span_fits, updated_span_history
from rowmill.components.evaluator.unseen import (
    ALL_UNSEEN,
    NONE_UNSEEN,
    EvaluationData,
    load_training_history,
    unseen_from,
)
from rowmill.components.formats.examples import ExamplesMetadata
from rowmill.components.formats.preprocessing import FittedLabel
from rowmill.components.formats.training_history import TrainedSpan, TrainingHistory
from rowmill.components.formats.window import Span
from rowmill.components.metrics.baseline import baseline_outputs
from rowmill.components.metrics.fit import describe_degradation, measure_fits
from rowmill.components.metrics.intervals import (
    LabelSample,
    confidence_intervals,
    independent_share,
    paired_standard_errors,
)
from rowmill.components.metrics.span_checks import SpanFindings, check_spans, new_spans
from rowmill.components.records.features import Feature

PRICE = FittedLabel(Feature("price", "float"), "regression", means=[100.0], scales=[10.0])
FRAUD = FittedLabel(Feature("fraud", "integer"), "binary", [0, 1], shares=[0.95, 0.05])
KIND = FittedLabel(Feature("kind", "text"), "multi-class", list("abc"), shares=[1 / 3] * 3)


def answered(label, seed=0, rows=1000):
    """Labels, and a good model's answers."""
    random = np.random.default_rng(seed)
    signal = random.normal(size=(rows, label.outputs))
    if label is PRICE:
        return signal + random.normal(0, 0.4, (rows, 1)), signal
    if label is FRAUD:
        chances = 1 / (1 + np.exp(4.3 - 2 * signal))
        return (random.random((rows, 1)) < chances).astype(float), chances
    chances = np.exp(3 * signal) / np.exp(3 * signal).sum(axis=1, keepdims=True)
    return (random.random((rows, 1)) > chances.cumsum(axis=1)).sum(axis=1, keepdims=True).astype(float), chances


def fit(label, seed, change=lambda targets, outputs: (targets, outputs), rows=1000):
    return measure_fits([label], *change(*answered(label, seed, rows)))


def shuffled(targets, outputs):
    return targets[::-1], outputs


def test_the_association_is_spearmans_correlation_or_goes_by_the_auc():
    (found,), (targets, outputs) = fit(PRICE, 0), answered(PRICE)
    assert found.association == pytest.approx(stats.spearmanr(targets, outputs)[0])
    assert found.error == pytest.approx(10 * metrics.mean_absolute_error(targets, outputs))
    assert fit(FRAUD, 0)[0].association == pytest.approx(2 * metrics.roc_auc_score(*answered(FRAUD)) - 1)


@pytest.mark.parametrize("label", [PRICE, FRAUD, KIND], ids=lambda label: label.task)
def test_shuffled_labels_are_far_worse_and_other_days_are_not(label):
    usual = [fit(label, seed, rows=200)[0] for seed in range(7)]
    assert "rank correlation of its predictions with the labels is" in describe_degradation(
        fit(label, 9, shuffled)[0], usual
    )
    assert [
        seed
        for seed in range(10, 110)
        for rows in (15, 1000)
        if describe_degradation(fit(label, seed, rows=rows)[0], usual)
    ] == []


def test_a_storm_and_a_calm_pass_and_labels_that_keep_their_order_and_move_do_not():
    usual = [fit(PRICE, seed)[0] for seed in range(7)]
    assert (
        describe_degradation(fit(PRICE, 9, lambda targets, outputs: (4 * targets + 5, 4 * outputs + 5))[0], usual) == ""
    )
    calm = fit(PRICE, 9, lambda targets, outputs: (targets - 0.8 * outputs, 0.2 * outputs))[0]
    assert calm.association < 0.5 and describe_degradation(calm, usual) == ""
    moved = fit(PRICE, 9, lambda targets, outputs: (targets + 3, outputs))[0]
    assert describe_degradation(moved, usual).startswith("its mean error is 30")


@pytest.mark.parametrize("rows", [200, 3000])
def test_a_wild_prediction_passes_and_a_wild_label_does_not(rows):
    usual = [fit(PRICE, seed)[0] for seed in range(7)]
    targets, outputs = answered(PRICE, 9, rows)
    spike = np.eye(rows, 1) * 1e5
    assert describe_degradation(measure_fits([PRICE], targets, outputs + spike)[0], usual) == ""
    assert "its mean error" in describe_degradation(measure_fits([PRICE], targets + spike, outputs)[0], usual)


def span(number, sha256=""):
    return Span(f"span-{number}", number, "", sha256 or str(number), 1000, ["x", "y"], [])


def outcomes(days, record=(), **options):
    """`days` has an `x` for each span whose labels are shuffled. The first of them are those of the `record`."""
    spans = [span(number) for number in range(len(days))]
    fits = {one.name: fit(PRICE, one.number, *[shuffled] * (days[one.number] == "x")) for one in spans[len(record) :]}
    checks, unusual = check_span_fits(spans, fits, record, ["price"], BlessingOptions(**options))
    seen = [TrainedSpan(one.name, one.number, "", one.sha256, "") for one in spans]
    held_out = {name: fit(PRICE, 0, *[shuffled] * (name in unusual), rows=20) for name in fits}
    return "".join(check.status[0] for check in checks), checks, updated_span_history(seen, held_out, unusual, record)


def test_a_shuffled_span_is_found_with_no_serving_model_and_by_one():
    assert [outcomes(days)[0] for days in ("x....", "..x.xx..x..")] == ["rpppp", "pprprrpprpp"]
    assert outcomes("x....")[1][0].findings[0].startswith("The new model predicts 'price' in span span-0 far worse")
    record = outcomes("." * 8)[2]
    statuses, checks, _ = outcomes("........xx.", record)
    assert statuses == "kkkkkkkkrrp"
    assert (
        checks[8].findings[0].startswith("The serving model predicts 'price' in span span-8 far worse than the others")
    )
    assert outcomes("........x", record, gates="warn")[0] == "kkkkkkkkw"


def test_a_change_that_was_accepted_is_not_refused_on_the_next_day():
    statuses, _, record = outcomes("........x", outcomes("." * 8)[2], accept_spans=8)
    assert statuses == "kkkkkkkka" and outcomes("........xx", record)[0] == "kkkkkkkkkp"
    assert outcomes("........x.x", record)[0] == "kkkkkkkkkpr"


def test_a_span_is_checked_against_those_before_it_that_were_not_refused():
    spans = [span(number) for number in range(5)]
    findings = {1: SpanFindings(["A limit."], True), 2: SpanFindings(["A gate."]), 3: SpanFindings(["A limit."], True)}
    compared_with = {}

    def check(span, valid_spans):
        compared_with[span.number] = [other.number for other in valid_spans]
        return findings.get(span.number, SpanFindings([]))

    checks = check_spans(spans, new_spans(spans, spans[:1]), check, BlessingOptions(gates="warn", accept_spans=3))
    assert [check.status for check in checks] == ["known", "refused", "warned", "accepted", "passed"]
    assert compared_with == {1: [0], 2: [0], 3: [0, 2], 4: [0, 2, 3]}


def test_spans_that_have_left_the_window_are_remembered():
    record = outcomes("...")[2]
    kept = updated_span_history(
        [TrainedSpan("span-2", 2, "", "2", ""), TrainedSpan("span-3", 3, "", "3", "")], {}, set(), record
    )
    assert kept[:3] == record and kept[3].fits == []


def data(spans, columns="xy", **split):
    table = ExamplesMetadata(features=[Feature(name, "integer") for name in columns], splits={})
    return EvaluationData("", table, spans, split)


@pytest.mark.parametrize(
    ("then", "now", "wanted"),
    [
        ({}, {}, ALL_UNSEEN),
        ({}, {"seed": 1}, NONE_UNSEEN),
        ({}, {"test": 0.3}, NONE_UNSEEN),
        ({}, {"columns": "x"}, NONE_UNSEEN),  # The hash is of other cells.
        ({}, {"columns": "xyz"}, ALL_UNSEEN),  # Only a later span has the new column.
        ({"key": ["y"]}, {"key": ["y"], "columns": "y"}, ALL_UNSEEN),
        ({"time": "x", "test_last": "3"}, {"time": "x", "test_last": "9", "seed": 1}, 70),
        ({}, {"time": "x", "test_last": "3"}, NONE_UNSEEN),
    ],
)
def test_the_rows_that_the_serving_model_was_not_trained_on(then, now, wanted):
    experience = TrainingHistory(spans=[data([span(1)], **then).as_trained(span(1))], starts={"eval": 60, "test": 70})
    spans = [span(1), span(1, "corrected"), span(5, "1"), span(2)]  # The third is a copy of the first.
    assert [unseen_from(one, "test", data(spans, **now), experience) for one in spans] == [wanted] * 3 + [ALL_UNSEEN]
    assert unseen_from(span(2), "test", data(spans, **now), None) == NONE_UNSEEN


def test_a_model_that_had_no_window_says_nothing_of_spans(tmp_path):
    whole = data([Span("", 0, "", "all", 9, ["x"], [])])
    assert load_training_history(str(tmp_path), whole) is None
    TrainingHistory(spans=[whole.as_trained(whole.spans[0])]).save(str(tmp_path))
    assert load_training_history(str(tmp_path), whole) and load_training_history(str(tmp_path), data([span(1)])) is None


def paired(label, targets, ours, theirs, is_unseen=True, keys=0):
    ones = np.ones(len(ours))
    sample = PredictedRows(
        targets, ours, theirs, np.broadcast_to(is_unseen, len(targets)), ones, ours, ones, keys * ones, ones
    )
    (scored := SplitAccumulator.empty([label])).sampled.append(sample)
    scored.all_rows.add(sample, True)
    if sample.is_unseen.any():
        scored.unseen_rows.add(sample.take(sample.is_unseen), True)
    return PairedComparer(scored)


def test_the_noise_of_a_mean_is_the_standard_error_of_the_rows_differences():
    targets, ours = answered(PRICE, rows=4000)
    theirs = ours + np.random.default_rng(5).normal(0, 0.2, ours.shape)
    wanted = stats.sem((ours - targets) ** 2 - (theirs - targets) ** 2)[0]
    assert paired_standard_errors(LabelSample([PRICE], targets, 4000), ours, theirs)["loss"] == pytest.approx(
        wanted, rel=0.25
    )
    assert paired_standard_errors(LabelSample([PRICE], targets, 400_000), ours, theirs)["loss"] == pytest.approx(
        wanted / 10, rel=0.25
    )


@pytest.mark.parametrize(("rows", "blur", "is_worse"), [(100, 0.1, False), (20_000, 0.1, False), (1000, 0.4, True)])
def test_neither_a_few_rows_nor_another_training_make_a_model_worse(rows, blur, is_worse):
    targets, theirs = answered(PRICE, rows=rows)
    ours = theirs + np.random.default_rng(6).normal(0, blur, theirs.shape)
    found = paired(PRICE, targets, ours, theirs).comparison("r2", None)
    assert (found.theirs - found.ours > found.allowed) == is_worse


def test_rows_that_the_serving_model_has_learned_by_heart_do_not_count():
    (targets, ours), is_unseen = answered(PRICE), np.arange(1000) < 300
    theirs = np.where(is_unseen[:, None], ours, targets)
    fair, unfair = (paired(PRICE, targets, ours, theirs, one).comparison("rmse", None) for one in (is_unseen, False))
    assert (fair.rows, fair.is_unseen, fair.theirs) == (300, True, fair.ours)
    assert (unfair.rows, unfair.is_unseen, unfair.theirs) == (1000, False, pytest.approx(fair.theirs * math.sqrt(0.3)))


@pytest.mark.parametrize(("mistakes", "is_worse"), [(1, False), (2, False), (5, True)])
def test_a_small_test_split_does_not_excuse_losing_half_the_lead(mistakes, is_worse):
    targets = np.resize([0.0, 1, 2], (15, 1))
    theirs = 0.1 + 0.7 * np.eye(3)[targets[:, 0].astype(int)]
    ours = np.r_[np.roll(theirs[:mistakes], 1, axis=1), theirs[mistakes:]]
    found = paired(KIND, targets, ours, theirs).comparison("accuracy", None)
    assert (found.theirs - found.ours > found.allowed) == is_worse


def evidence(label, targets, outputs, split="test", keys=0):
    return SkillEvidence.of_split(split, paired(label, targets, outputs, outputs, keys=keys).totals)


def out_of_fold(label, targets, outputs):
    scored = evidence(label, targets, outputs)
    return SkillEvidence.out_of_fold([label], len(targets), scored.model, scored.constant)


def against_trivial(label, judged, other=None):
    verdict = Verdict("test")
    check_skill([label], judged, other, verdict)
    return verdict


def refused(label, judged, other=None):
    return bool(against_trivial(label, judged, other).failures)


@pytest.mark.parametrize("label", [PRICE, FRAUD, KIND], ids=lambda label: label.task)
def test_a_model_must_clearly_beat_the_trivial_answer(label):
    targets, outputs = answered(label)
    outputs = np.minimum(outputs, 0.4) if label is FRAUD else outputs  # Its accuracy is the trivial answer's.
    (said,) = against_trivial(label, evidence(label, targets, outputs)).passed
    assert said.startswith("The model outperforms always predicting the")
    (said,) = against_trivial(label, evidence(label, *shuffled(targets, outputs))).failures
    assert said.startswith("The model does not outperform always predicting the")


@pytest.mark.parametrize(("label", "rows"), [(PRICE, 6), (KIND, 10), (FRAUD, 40)], ids=["numbers", "classes", "rare"])
def test_the_scores_out_of_fold_clear_a_sound_model_of_a_small_table(label, rows):
    alone, helped = [], []
    for seed in range(50):
        judged = evidence(label, *answered(label, seed, rows))
        alone.append(refused(label, judged))
        helped.append(refused(label, judged, out_of_fold(label, *answered(label, 100 + seed, 9 * rows))))
    assert sum(alone) >= 5 and sum(helped) <= 1


@pytest.mark.parametrize("label", [PRICE, FRAUD, KIND], ids=lambda label: label.task)
def test_luck_seldom_passes(label):
    def guessed(seed):
        targets, outputs = answered(label, seed, 60)[0], answered(label, 5000 + seed, 60)[1]
        return evidence(label, targets, 0.05 * outputs + 0.95 * np.array(baseline_outputs([label])))

    assert sum(not refused(label, guessed(seed), guessed(1000 + seed)) for seed in range(200)) <= 5


def test_the_other_rows_do_not_excuse_a_test_split_that_contradicts_them():
    chance = evidence(FRAUD, *shuffled(*answered(FRAUD)))
    assert refused(FRAUD, chance, evidence(FRAUD, *answered(FRAUD, 1), "eval"))


def test_a_model_that_orders_the_rows_well_and_answers_badly_is_refused():
    targets, outputs = answered(PRICE)
    assert refused(PRICE, evidence(PRICE, targets, outputs + 3))
    targets, outputs = answered(FRAUD)
    (said,) = against_trivial(FRAUD, evidence(FRAUD, targets, 0.5 + outputs / 2)).failures
    assert "its test accuracy is 0.0" in said


def test_rows_of_one_key_are_not_independent():
    """Each of six patients has one label and one answer, and by luck the ill ones are ranked first."""
    label = FittedLabel(Feature("ill", "integer"), "binary", [0, 1], shares=[0.5, 0.5])
    keys = np.repeat(np.arange(6), 20)
    targets, outputs = (keys[:, None] > 2).astype(float), 0.25 + keys[:, None] / 10
    assert not refused(label, evidence(label, targets, outputs))
    assert refused(label, evidence(label, targets, outputs, keys=keys))
    scores = paired(label, targets, outputs, outputs).totals.all_rows.model
    by_row, by_key = (
        confidence_intervals(scores, LabelSample([label], targets, 120, keys=given), outputs) for given in (None, keys)
    )
    assert by_row["auc"][0] > 0.9 and by_key["auc"][0] < 0.5


def test_the_interval_of_a_few_groups_is_students():
    targets, outputs = answered(PRICE, rows=3)
    scores = paired(PRICE, targets, outputs, outputs).totals.all_rows.model
    low, high = confidence_intervals(scores, LabelSample([PRICE], targets, 3), outputs)["mae"]
    errors = 10 * np.abs(outputs - targets)[:, 0]
    margin = stats.t.ppf(0.975, 2) * stats.sem(errors)
    assert math.log(high / low) / 2 == pytest.approx(margin / errors.mean())


def test_keys_that_say_nothing_of_the_label_cost_no_evidence():
    targets, _ = answered(PRICE)
    assert independent_share(LabelSample([PRICE], targets, 1000, keys=np.arange(1000) % 50)) > 0.7


def test_a_held_out_span_is_not_measured_against_spans_that_the_model_was_trained_on():
    def memorized(targets, outputs):
        return targets, targets + (outputs - targets) / 100

    spans = [span(number) for number in range(22)]
    fits = {trained.name: fit(PRICE, trained.number, memorized) for trained in spans[:20]}
    shares = dict.fromkeys(fits, 1.0)
    fits |= {"span-20": fit(PRICE, 20), "span-21": fit(PRICE, 21)}

    def refused(*trained_shares):
        checks, _ = check_span_fits(spans, fits, [], ["price"], BlessingOptions(), *trained_shares)
        return [check.name for check in checks if check.status == "refused"]

    assert refused() == ["span-20", "span-21"]
    assert refused(shares) == []
    fits["span-21"] = fit(PRICE, 21, shuffled)
    assert refused(shares) == ["span-21"]
