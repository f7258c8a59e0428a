"""Decides from an evaluation whether the model is blessed, and says why."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ..formats.evaluation import ServingComparison, SplitScores
from ..metrics.gates import WORSE_THAN_SERVING
from ..metrics.headline import is_built_in, main_metric
from ..metrics.registry import Direction, improvement
from ..system.errors import ConfigError
from ..system.wording import counted, format_list
from .options import BlessingOptions, Threshold

# What rows of one class or one value may lack, or rows of which none is flagged, by a metric that they would have.
_UNDEFINED_AT_TIMES = {"r2": "rmse", **dict.fromkeys(("auc", "pr_auc", "precision", "recall", "f1"), "accuracy")}


@dataclass
class Verdict:
    split: str | None
    is_strict: bool = True
    met: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    waived: list[str] = field(default_factory=list)  # The warnings that strict gates would have refused it for.
    comparison: ServingComparison | None = None

    @property
    def reasons(self) -> list[str]:
        return self.refusals or self.waived + self.met + [text for text in self.doubts if text not in self.waived]

    def fail(self, reason: str) -> None:
        """For a built-in gate, which `evaluate.gates: warn` waives. A limit that the user set goes to `refusals`."""
        if self.is_strict:
            self.refusals.append(reason)
        else:
            self.waived.append(reason)
            self.doubts.append(reason)


@dataclass(frozen=True)
class ServingModel:
    """The serving model."""

    # Takes a split, a metric and `max_drop`. It gives None where that metric is undefined.
    compare: Callable[[str, str, float | None], ServingComparison | None]
    obstacle: str = ""  # Why it cannot be asked about these rows.
    is_itself: bool = False
    decides_alike: bool = True  # Whether both turn probabilities into classes by the same rule.


def check_model(
    splits: dict[str, SplitScores],
    options: BlessingOptions,
    rival: ServingModel | None = None,
    directions: Mapping[str, Direction | None] | None = None,
) -> Verdict:
    """Holds the model to the thresholds and to the serving model. `directions` are those of the `train.metrics`."""
    split: str = options.split or ("test" if "test" in splits else next(iter(splits), ""))
    if split not in splits:
        return _without_rows(split, options)
    scores = splits[split]
    verdict = Verdict(split, options.is_strict)
    if "loss" not in scores.metrics:
        weightless = ", or their evaluate.weight is 0 throughout" if options.weight else ""
        verdict.refusals.append(f"Some of the model's answers for {split} rows are not numbers{weightless}.")
        return verdict
    for metric in options.thresholds:
        _require(metric, scores.metrics, "evaluate.thresholds")
    for metric, threshold in options.bounds(directions or {}).items():
        _hold_to(threshold, metric, scores, verdict)
    metric = options.metric or main_metric(scores.metrics)
    _require(metric, scores.metrics, "evaluate.metric")
    _require_own(metric, scores, "evaluate.metric")
    if rival is None:
        verdict.met.append("There is no serving model to compare with.")
    elif rival.is_itself:
        verdict.met.append("This model is serving already.")
    else:
        _compare(metric, rival, options, verdict)
    return verdict


def _without_rows(split: str, options: BlessingOptions) -> Verdict:
    verdict = Verdict(None, options.is_strict)
    cause = f"There are no labelled {split or 'eval or test'} rows to score"
    if options.thresholds or options.max_drop is not None:
        verdict.refusals.append(f"{cause}, so the checks under evaluate cannot be met. Change the split.")
    elif options.is_strict:
        verdict.refusals.append(
            f"{cause}, so the model cannot be judged. Hold some out (split), or set evaluate.gates to warn."
        )
    else:
        verdict.doubts.append(f"{cause}, so the model was not judged.")
    return verdict


def _hold_to(threshold: Threshold, metric: str, found: SplitScores, verdict: Verdict) -> None:
    if threshold.slices:
        _require_own(metric, found, "evaluate.thresholds with slices")
    if metric not in found.metrics:
        is_silent = metric.partition("/")[0] == "precision"
        why = "The model flags none of the {} rows" if is_silent else "The {} rows' labels are all the same"
        verdict.refusals.append(f"{why.format(verdict.split)}, so {metric} is undefined.")
        return
    is_met, said = _against(found.metrics[metric], threshold)
    (verdict.met if is_met else verdict.refusals).append(f"The {verdict.split} {metric} {said} (evaluate.thresholds).")
    if threshold.slices:
        _hold_slices_to(threshold, metric, found, verdict)


def _hold_slices_to(threshold: Threshold, metric: str, found: SplitScores, verdict: Verdict) -> None:
    if not any(metric in one.metrics for slices in found.slices.values() for one in slices):
        verdict.refusals.append(f"No slice has a {metric} to hold to its threshold. Set evaluate.slices, or add rows.")
    for column, slices in found.slices.items():
        if undefined := [one.value for one in slices if metric not in one.metrics]:
            verdict.doubts.append(
                f"Where {column!r} is {format_list(undefined, 3)}, the {metric} is undefined, and not checked."
            )
        for one in (one for one in slices if metric in one.metrics):
            is_met, said = _against(one.metrics[metric], threshold)
            if not is_met:
                where = f"Where {column!r} is {one.value} ({one.rows:,} {verdict.split} rows)"
                verdict.refusals.append(f"{where}, the {metric} {said} (evaluate.thresholds).")


def _require(metric: str, metrics: dict[str, float], key: str) -> None:
    name, slash, label = metric.partition("/")
    if metric not in metrics and _UNDEFINED_AT_TIMES.get(name, "") + slash + label not in metrics:
        raise ConfigError(f"{key}: this model has no metric {metric!r}. Choose among {format_list(metrics)}.")


def _require_own(metric: str, found: SplitScores, key: str) -> None:
    """Slices and the serving model have only the built-in metrics."""
    own = [name for name in found.metrics if is_built_in(name)]
    if metric in found.metrics and metric not in own:
        raise ConfigError(f"{key} cannot go by {metric}, from train.metrics. Choose among {format_list(own)}.")


def _against(value: float, threshold: Threshold) -> tuple[bool, str]:
    if math.isnan(value):
        return False, "is not a number"
    if threshold.min is not None and value < threshold.min:
        return False, f"is {value:.6g}, below the least allowed, {threshold.min:g}"
    if threshold.max is not None and value > threshold.max:
        return False, f"is {value:.6g}, above the most allowed, {threshold.max:g}"
    bounds = (
        f"{word} {bound:g}"
        for word, bound in (("at least", threshold.min), ("at most", threshold.max))
        if bound is not None
    )
    return True, f"is {value:.6g}, {' and '.join(bounds)}"


def _compare(metric: str, rival: ServingModel, options: BlessingOptions, verdict: Verdict) -> None:
    split = verdict.split or ""
    has_limit = options.max_drop is not None
    fail = verdict.refusals.append if has_limit else verdict.fail
    if rival.obstacle:
        fail(_incomparable(rival.obstacle) + " If it is not meant to replace that one, give it another `name`.")
        return

    comparison = rival.compare(split, metric, options.max_drop)
    is_default = not has_limit and not options.metric
    if comparison is None and is_default:  # A few rows of one class have no AUC, but they have a loss.
        comparison = rival.compare(split, "loss", None)
    if comparison is None:
        fail(_incomparable(f"the {metric} is undefined for it on the {split} rows") + " Change evaluate.metric.")
        return
    if is_default and metric == "auc" and rival.decides_alike and not _is_too_bad(comparison):
        # The AUC sees only the order of the rows. A model may have that right, and still answer the wrong class.
        by_accuracy = rival.compare(split, "accuracy", None)
        if by_accuracy and _is_too_bad(by_accuracy):
            comparison = by_accuracy

    verdict.comparison = comparison
    figures = _figures(comparison, split, has_limit)
    if not _is_too_bad(comparison):
        verdict.met.append(figures)
    elif comparison.is_unseen:
        fail(f"{WORSE_THAN_SERVING}. {figures}")
    else:  # Such rows can only favour the serving model: keeping up with it there is proof, and falling behind is not.
        fail(f"This model may be worse than the serving one: no rows are known to be new to both. {figures}")


def _is_too_bad(comparison: ServingComparison) -> bool:
    """Whether the new model is worse by more than is allowed."""
    return improvement(comparison.metric, comparison.ours, comparison.theirs) < -comparison.allowed


def _incomparable(obstacle: str) -> str:
    return f"The serving model cannot be compared with this one: {obstacle}."


def _figures(comparison: ServingComparison, split: str, has_limit: bool) -> str:
    rows = counted(comparison.rows, f"{split} row")
    trained = "neither model was" if comparison.is_unseen else "the serving model may have been"
    scores = (
        f"On {rows} that {trained} trained on, the {comparison.metric} is {comparison.ours:.6g}, "
        f"and the serving model's {comparison.theirs:.6g}"
    )
    drop = -improvement(comparison.metric, comparison.ours, comparison.theirs)
    if drop <= 0:
        return f"{scores}."
    if has_limit:
        return f"{scores}: worse by {drop:.3g}, and evaluate.max_drop allows {comparison.allowed:g}."
    return f"{scores}: worse by {drop:.3g}, and noise explains up to {comparison.allowed:.3g}."
