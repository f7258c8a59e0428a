"""How a span's labels are judged, which rows two models are compared on, and what is put down to chance."""

import math

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from rowmill.components.evaluator.options import BlessingOptions
from rowmill.components.evaluator.paired import Paired
from rowmill.components.evaluator.shard import Sample, Scored
from rowmill.components.evaluator.spans import judge_spans, remembered
from rowmill.components.evaluator.unseen import ALL, NONE, Data, experience_in, unseen_from
from rowmill.components.formats.examples import Examples
from rowmill.components.formats.experience import Experience, SeenSpan
from rowmill.components.formats.preprocessing import Label
from rowmill.components.formats.window import Span
from rowmill.components.metrics.fit import far_worse, fits_of
from rowmill.components.metrics.noise import Drawn, paired_errors
from rowmill.components.records.features import Feature

PRICE = Label(Feature("price", "float"), "regression", means=[100.0], scales=[10.0])
FRAUD = Label(Feature("fraud", "integer"), "binary", [0, 1], shares=[0.95, 0.05])
KIND = Label(Feature("kind", "text"), "multi-class", list("abc"), shares=[1 / 3] * 3)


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
    return fits_of([label], *change(*answered(label, seed, rows)))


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
    assert "rank correlation of its answers with the labels is" in far_worse(fit(label, 9, shuffled)[0], usual)
    assert [
        seed for seed in range(10, 110) for rows in (15, 1000) if far_worse(fit(label, seed, rows=rows)[0], usual)
    ] == []


def test_a_storm_and_a_calm_pass_and_labels_that_keep_their_order_and_move_do_not():
    usual = [fit(PRICE, seed)[0] for seed in range(7)]
    assert far_worse(fit(PRICE, 9, lambda targets, outputs: (4 * targets + 5, 4 * outputs + 5))[0], usual) == ""
    calm = fit(PRICE, 9, lambda targets, outputs: (targets - 0.8 * outputs, 0.2 * outputs))[0]
    assert calm.association < 0.5 and far_worse(calm, usual) == ""
    moved = fit(PRICE, 9, lambda targets, outputs: (targets + 3, outputs))[0]
    assert far_worse(moved, usual).startswith("its mean error is 30")


def span(number, sha256=""):
    return Span(f"span-{number}", number, "", sha256 or str(number), 1000, ["x", "y"], [])


def outcomes(days, record=(), **options):
    """`days` has an `x` for each span whose labels are shuffled. The first of them are those of the `record`."""
    spans = [span(number) for number in range(len(days))]
    fits = {one.name: fit(PRICE, one.number, *[shuffled] * (days[one.number] == "x")) for one in spans[len(record) :]}
    checks, unusual = judge_spans(spans, fits, record, ["price"], BlessingOptions(**options))
    seen = [SeenSpan(one.name, one.number, "", one.sha256, "") for one in spans]
    held_out = {name: fit(PRICE, 0, *[shuffled] * (name in unusual), rows=20) for name in fits}
    return "".join(check.status[0] for check in checks), checks, remembered(seen, held_out, unusual, record)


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


def test_spans_that_have_left_the_window_are_remembered():
    record = outcomes("...")[2]
    kept = remembered([SeenSpan("span-2", 2, "", "2", ""), SeenSpan("span-3", 3, "", "3", "")], {}, set(), record)
    assert kept[:3] == record and kept[3].fits == []


def data(spans, columns="xy", **split):
    table = Examples(features=[Feature(name, "integer") for name in columns], splits={})
    return Data("", table, spans, split)


@pytest.mark.parametrize(
    ("then", "now", "wanted"),
    [
        ({}, {}, ALL),
        ({}, {"seed": 1}, NONE),
        ({}, {"test": 0.3}, NONE),
        ({}, {"columns": "x"}, NONE),  # The hash is of other cells.
        ({}, {"columns": "xyz"}, ALL),  # Only a later span has the new column.
        ({"key": ["y"]}, {"key": ["y"], "columns": "y"}, ALL),
        ({"time": "x", "test_last": "3"}, {"time": "x", "test_last": "9", "seed": 1}, 70),
        ({}, {"time": "x", "test_last": "3"}, NONE),
    ],
)
def test_the_rows_that_the_serving_model_was_not_trained_on(then, now, wanted):
    experience = Experience(spans=[data([span(1)], **then).seen(span(1))], starts={"eval": 60, "test": 70})
    spans = [span(1), span(1, "corrected"), span(5, "1"), span(2)]  # The third is a copy of the first.
    assert [unseen_from(one, "test", data(spans, **now), experience) for one in spans] == [wanted] * 3 + [ALL]
    assert unseen_from(span(2), "test", data(spans, **now), None) == NONE


def test_a_model_that_had_no_window_says_nothing_of_spans(tmp_path):
    whole = data([Span("", 0, "", "all", 9, ["x"], [])])
    assert experience_in(str(tmp_path), whole) is None
    Experience(spans=[whole.seen(whole.spans[0])]).save(str(tmp_path))
    assert experience_in(str(tmp_path), whole) and experience_in(str(tmp_path), data([span(1)])) is None


def paired(label, targets, ours, theirs, is_unseen=True):
    sample = Sample(
        targets, ours, theirs, np.broadcast_to(is_unseen, len(targets)), ones := np.ones(len(ours)), ours, ones
    )
    (scored := Scored.of([label])).samples.append(sample)
    scored.every.add(sample, True)
    if sample.is_unseen.any():
        scored.unseen.add(sample.take(sample.is_unseen), True)
    return Paired(scored)


def test_the_noise_of_a_mean_is_the_standard_error_of_the_rows_differences():
    targets, ours = answered(PRICE, rows=4000)
    theirs = ours + np.random.default_rng(5).normal(0, 0.2, ours.shape)
    wanted = stats.sem((ours - targets) ** 2 - (theirs - targets) ** 2)[0]
    assert paired_errors(Drawn([PRICE], targets, 4000), ours, theirs)["loss"] == pytest.approx(wanted, rel=0.25)
    assert paired_errors(Drawn([PRICE], targets, 400_000), ours, theirs)["loss"] == pytest.approx(wanted / 10, rel=0.25)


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


@pytest.mark.parametrize("label", [PRICE, FRAUD, KIND], ids=lambda label: label.task)
def test_a_model_must_clearly_beat_the_trivial_answer(label):
    targets, outputs = answered(label)
    outputs = np.minimum(outputs, 0.4) if label is FRAUD else outputs  # Its accuracy is the trivial answer's.
    assert paired(label, targets, outputs, outputs).shortfalls("test") == []
    (said,) = paired(label, *shuffled(targets, outputs), outputs).shortfalls("test")
    assert said.startswith("The model does not beat always answering the")


def test_eval_rows_help_a_small_test_split_to_prove_a_lead_and_one_row_proves_nothing():
    def on(rows):
        targets = np.resize([1.0, -1, 1, -1, 1, 0.2], (rows, 1))
        outputs = np.resize([1.0, -1, 0.2, 0, 0, 0.7], (rows, 1))
        return paired(PRICE, targets, outputs, outputs)

    assert "which on 6 rows may be chance. Hold out more rows" in on(6).shortfalls("test")[0]
    assert on(6).shortfalls("test", on(60)) == []
    assert "on 1 row may be chance" in on(1).shortfalls("test", on(60))[0]
