"""Whether a model beats the trivial answer by more than luck could.

Each set of held-out rows gives a z-score: how many standard errors the model is ahead of one with no skill. The errors
are those of chance itself. Errors estimated from the rows would let two lucky positives prove anything.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..formats.evaluation import Metrics
from ..formats.preprocessing import FittedLabel
from ..metrics.baseline import standing
from ..metrics.fit import measure_fits
from ..metrics.intervals import independent_share
from ..system.wording import counted
from .blessing import Verdict
from .shard import SplitAccumulator

# The z-score of all the held-out rows together that proves skill. Chance reaches it about one time in a hundred.
_CLEAR = 2.5
# A z-score of the judged rows alone that needs no other rows, or a gap between two that chance does not explain.
_BEYOND_DOUBT = 3.0
# The judged rows may fall far short of the others, as long as they show this much themselves.
_SOME_SKILL = 2.0
# The epoch, the trees and the calibration were chosen by the scores out of fold, which flatters those by about this.
_OPTIMISM = 1.0
# Keeps the logarithm of a perfect fit finite.
_LEAST_LOSS = 1e-12


@dataclass(frozen=True)
class SkillEvidence:
    """What some rows say of a model that was not fitted to them."""

    name: str
    rows: int
    independent_rows: float
    ours: Metrics
    trivial: Metrics
    z_scores: list[float]  # For each label.

    @classmethod
    def of(cls, split: str, scored: SplitAccumulator) -> "SkillEvidence":
        model, sample = scored.every.model, scored.sample
        labels, ours, trivial = model.labels, model.metrics(), scored.every.trivial.metrics()
        share = independent_share(sample.drawn(model))
        fits = measure_fits(labels, sample.targets, sample.model)
        z_scores = []
        for at, label in enumerate(labels):
            class_rows = [share * count for count in model.class_rows()[at]]
            z_score = _z_score(label, _of_label(ours, label), _of_label(trivial, label), share * model.rows, class_rows)
            if fits and label.task != "binary":  # Unlike the loss, ranks are not at the mercy of one wild row.
                sampled_share = min(share * model.rows / len(sample.targets), 1)
                # The classes' probabilities add up to 1, so their correlations are not independent.
                freedom = 1 - 1 / len(label.classes) if label.classes else 1
                z_score = max(
                    z_score, (fits[at].association or 0) / fits[at].noise * math.sqrt(sampled_share * freedom)
                )
            z_scores.append(z_score)
        return cls(split, model.rows, share * model.rows, ours, trivial, z_scores)

    @classmethod
    def out_of_fold(cls, labels: Sequence[FittedLabel], rows: int, ours: Metrics, trivial: Metrics) -> "SkillEvidence":
        z_scores = []
        for label in labels:
            class_rows = [rows * share for share in label.shares]
            z_score = _z_score(label, _of_label(ours, label), _of_label(trivial, label), rows, class_rows)
            z_scores.append(z_score - _OPTIMISM)
        return cls("out-of-fold", rows, rows, ours, trivial, z_scores)


def check_skill(
    labels: Sequence[FittedLabel],
    judged: SkillEvidence,
    other: SkillEvidence | None,
    verdict: Verdict,
    group_id: str = "",
) -> None:
    """Fails the verdict for each label on which the model is not clearly better than the mean or the commonest class.

    The `other` rows count too, as the judged ones of a small table are too few to prove anything.
    `group_id` is the column by which whole groups were held out, if any.
    """
    remedy = "Check the label and the columns, or"
    if group_id:
        remedy = (
            f"It was scored on values of {group_id!r} that it had not seen. If new rows will have the known ones, "
            "split at random with `split: {train: 0.8}`. Otherwise check the columns, or"
        )
    for at, label in enumerate(labels):
        ours, trivial = _of_label(judged.ours, label), _of_label(judged.trivial, label)
        has_good_answers = not _answers_worse(label, judged, other)
        metric = _metric_to_quote(label, ours, trivial, has_good_answers)
        shown = f"{metric}/{label.feature.name}" if len(labels) > 1 else metric
        guess = "commonest class" if label.classes else "mean"
        scores = f"always answering the {guess}: its {judged.name} {shown} is {ours[metric]:.4g} against "
        scores += f"{trivial[metric]:.4g}"
        is_ahead = standing(metric, ours[metric], trivial[metric]) == "better"
        rows = counted(judged.rows, "row")

        if has_good_answers and _is_clear(at, judged, other):
            if is_ahead:
                verdict.met.append(f"The model beats {scores}.")
            elif other:
                verdict.doubts.append(
                    f"On {counted(judged.rows, f'{judged.name} row')} the model does not beat {scores}. "
                    f"That may be chance, as it clearly does on {other.rows:,} {other.name} rows."
                )
        elif is_ahead:
            verdict.fail(
                f"The model does not beat {scores}, which on {rows} may be chance. {remedy} give it more rows."
            )
        else:
            verdict.fail(f"The model does not beat {scores}. {remedy} train for longer.")


def _metric_to_quote(label: FittedLabel, ours: Metrics, trivial: Metrics, has_good_answers: bool) -> str:
    if not label.classes:
        return "r2" if "r2" in ours else "rmse"
    if not has_good_answers:
        return "accuracy"
    if "auc" in ours:
        return "auc"
    # Where all classes but one are rare, a good model may be no more accurate.
    return "loss" if ours["accuracy"] <= trivial["accuracy"] and ours["loss"] < trivial["loss"] else "accuracy"


def _of_label(metrics: Metrics, label: FittedLabel) -> Metrics:
    """One label's metrics, under their plain names."""
    suffix = f"/{label.feature.name}"
    return {name.removesuffix(suffix): value for name, value in metrics.items() if name.endswith(suffix)} or metrics


def _z_score(label: FittedLabel, ours: Metrics, trivial: Metrics, rows: float, class_rows: Sequence[float]) -> float:
    """By the loss, or by the AUC if that shows more: where a class is rare, a good model may never choose it."""
    z_score = _z_of_loss(label, ours, trivial, rows)
    if "auc" in ours and all(class_rows):
        error = math.sqrt((rows + 1) / (12 * class_rows[0] * class_rows[1]))  # Of the Mann-Whitney test.
        z_score = max(z_score, (ours["auc"] - 0.5) / error)
    return z_score


def _z_of_loss(label: FittedLabel, ours: Metrics, trivial: Metrics, rows: float) -> float:
    """The signed root of the likelihood-ratio statistic. A regression's errors are taken to be normal."""
    if "loss" not in ours:
        return 0.0
    if label.classes:
        statistic = 2 * rows * (trivial["loss"] - ours["loss"])
    else:
        statistic = (rows - 1) * math.log(max(trivial["loss"], _LEAST_LOSS) / max(ours["loss"], _LEAST_LOSS))
    return math.copysign(math.sqrt(abs(statistic)), statistic)


def _is_clear(at: int, judged: SkillEvidence, other: SkillEvidence | None) -> bool:
    """Whether the label at this place is predicted better than by chance. Two z-scores are pooled as by Stouffer."""
    z_score = judged.z_scores[at]
    if other is None:
        return z_score > _CLEAR
    if z_score > _BEYOND_DOUBT:
        return True
    expected = other.z_scores[at] * math.sqrt(judged.independent_rows / other.independent_rows)
    if z_score < min(expected - _BEYOND_DOUBT, _SOME_SKILL):  # What holds for the other rows does not for these.
        return False
    weighted = sum(part.z_scores[at] * math.sqrt(part.independent_rows) for part in (judged, other))
    return weighted / math.sqrt(judged.independent_rows + other.independent_rows) > _CLEAR


def _answers_worse(label: FittedLabel, judged: SkillEvidence, other: SkillEvidence | None) -> bool:
    """Whether the answers themselves are worse than the trivial one, however well they order the rows."""
    ours, trivial = _of_label(judged.ours, label), _of_label(judged.trivial, label)
    z_score = _z_of_loss(label, ours, trivial, judged.independent_rows)
    if z_score > 0:
        return False
    if label.classes:
        decision = label.decision
        if decision and (decision.factors or decision.threshold != 0.5):  # The user has traded accuracy away.
            return False
        error = 0.5 / math.sqrt(judged.independent_rows)  # The most that an accuracy can have.
        return ours["accuracy"] < trivial["accuracy"] - _BEYOND_DOUBT * error
    if other is None or z_score < -_CLEAR:
        return True
    other_z_score = _z_of_loss(
        label, _of_label(other.ours, label), _of_label(other.trivial, label), other.independent_rows
    )
    return other_z_score <= -z_score
