"""Checks a model's scores against the user's thresholds and the serving model, and gathers the verdict's reasons."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ..formats.evaluation import ServingComparison, SplitScores
from ..metrics.baseline import compare_scores
from ..metrics.gates import WORSE_THAN_SERVING
from ..metrics.headline import main_metric
from ..metrics.registry import (
    Direction,
    base_name,
    improvement,
    is_built_in,
    not_built_in_error,
    unknown_metric_error,
)
from ..system.wording import counted, format_list
from .options import BlessingOptions, Threshold

# Metrics that are undefined if all labels are the same or no row is flagged, each with one that the task always has.
_SOMETIMES_UNDEFINED = {
    "r2": "rmse",
    "auc": "accuracy",
    "pr_auc": "accuracy",
    "precision": "accuracy",
    "recall": "accuracy",
    "f1": "accuracy",
}


@dataclass
class Verdict:
    """What the checks of a model found, as sentences. The model is blessed if there are no `failures`."""

    split: str | None  # The one that the checks go by. None if there are no labelled held-out rows.
    is_strict: bool = True
    passed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    waived: list[str] = field(default_factory=list)  # The warnings that would be failures under strict gates.
    comparison: ServingComparison | None = None

    @property
    def is_blessed(self) -> bool:
        return not self.failures

    @property
    def reasons(self) -> list[str]:
        """The failures. For a blessed model, all that was found, with what was waived first."""
        if self.failures:
            return self.failures
        other_warnings = [text for text in self.warnings if text not in self.waived]
        return self.waived + self.passed + other_warnings

    def fail(self, reason: str, is_waivable: bool = True) -> None:
        """Records a failed check. `evaluate.gates: warn` waives a built-in gate, but no limit that the user set."""
        if self.is_strict or not is_waivable:
            self.failures.append(reason)
        else:
            self.waived.append(reason)
            self.warnings.append(reason)


@dataclass(frozen=True)
class ServingModel:
    """The model that the new one would replace."""

    # Takes a split, a metric and `max_drop`. It gives None where that metric is undefined.
    compare: Callable[[str, str, float | None], ServingComparison | None]
    why_incomparable: str = ""  # Why it cannot be scored on these rows, if it cannot.
    is_same_model: bool = False
    has_same_thresholds: bool = True  # Whether both turn probabilities into classes by the same rule.


def check_model(
    splits: dict[str, SplitScores],
    options: BlessingOptions,
    serving: ServingModel | None = None,
    directions: Mapping[str, Direction | None] | None = None,
) -> Verdict:
    """Checks the deciding split's scores against `evaluate.thresholds` and the serving model.

    `directions` are those of the `train.metrics`. Raises `ConfigError` if the options name an unusable metric.
    """
    split = _deciding_split(splits, options)
    if split not in splits:
        return _verdict_without_rows(split, options)
    scores = splits[split]
    verdict = Verdict(split, options.is_strict)
    if "loss" not in scores.metrics:
        cause = f"Some of the model's predictions for {split} rows are not numbers"
        if options.weight:
            cause += ", or their evaluate.weight is 0 throughout"
        verdict.failures.append(f"{cause}.")
        return verdict

    for metric, value in scores.metrics.items():
        if not math.isfinite(value) and metric not in options.thresholds:
            verdict.fail(f"The {split} {metric} is {value}, and so cannot be checked. Fix train.metrics or train.loss.")

    for metric in options.thresholds:
        _require_metric(metric, scores, "evaluate.thresholds")
    for metric, threshold in options.bounds(directions or {}).items():
        _check_threshold(threshold, metric, scores, verdict)

    metric = options.metric or main_metric(scores.metrics)
    _require_metric(metric, scores, "evaluate.metric")
    _require_built_in(metric, scores, "evaluate.metric")
    if serving is None:
        verdict.passed.append("There is no serving model to compare with.")
    elif serving.is_same_model:
        verdict.passed.append("This model is serving already.")
    else:
        _check_against_serving(metric, serving, options, verdict)
    return verdict


def _deciding_split(splits: dict[str, SplitScores], options: BlessingOptions) -> str:
    if options.split:
        return options.split
    if "test" in splits:
        return "test"
    return next(iter(splits), "")


def _verdict_without_rows(split: str, options: BlessingOptions) -> Verdict:
    verdict = Verdict(None, options.is_strict)
    cause = f"There are no labelled {split or 'eval or test'} rows to score"
    if options.thresholds or options.max_drop is not None:
        verdict.failures.append(f"{cause}, so the checks under evaluate cannot be met. Change the split.")
    elif options.is_strict:
        verdict.failures.append(
            f"{cause}, so the model cannot be checked. Hold some out (split), or set evaluate.gates to warn."
        )
    else:
        verdict.fail(f"{cause}, so the model was not checked.")
    return verdict


def _require_metric(metric: str, scores: SplitScores, key: str) -> None:
    """Passes a metric that the model has, even if these rows leave it undefined."""
    if metric in scores.metrics:
        return
    name, slash, label = metric.partition("/")
    if name in _SOMETIMES_UNDEFINED and _SOMETIMES_UNDEFINED[name] + slash + label in scores.metrics:
        return
    raise unknown_metric_error(key, metric, scores.metrics)


def _require_built_in(metric: str, scores: SplitScores, key: str) -> None:
    """Slices and the serving model have only the built-in metrics."""
    if not is_built_in(metric):
        raise not_built_in_error(key, metric, [name for name in scores.metrics if is_built_in(name)])


def _check_threshold(threshold: Threshold, metric: str, scores: SplitScores, verdict: Verdict) -> None:
    if threshold.slices:
        _require_built_in(metric, scores, "evaluate.thresholds with slices")
    if metric not in scores.metrics:
        if base_name(metric) == "precision":
            cause = f"The model flags none of the {verdict.split} rows"
        else:
            cause = f"The {verdict.split} rows' labels are all the same"
        verdict.failures.append(f"{cause}, so {metric} is undefined.")
        return

    is_met, description = _test_threshold(scores.metrics[metric], threshold)
    sentence = f"The {verdict.split} {metric} {description} (evaluate.thresholds)."
    if is_met:
        verdict.passed.append(sentence)
    else:
        verdict.failures.append(sentence)
    if threshold.slices:
        _check_slices(threshold, metric, scores, verdict)


def _check_slices(threshold: Threshold, metric: str, scores: SplitScores, verdict: Verdict) -> None:
    if not any(metric in part.metrics for slices in scores.slices.values() for part in slices):
        verdict.failures.append(f"No slice has a {metric} to hold to its threshold. Set evaluate.slices, or add rows.")
    for column, slices in scores.slices.items():
        undefined = [part.value for part in slices if metric not in part.metrics]
        if undefined:
            verdict.warnings.append(
                f"Where {column!r} is {format_list(undefined, 3)}, the {metric} is undefined, and not checked."
            )
        for part in slices:
            if metric not in part.metrics:
                continue
            is_met, description = _test_threshold(part.metrics[metric], threshold)
            if not is_met:
                where = f"Where {column!r} is {part.value} ({part.rows:,} {verdict.split} rows)"
                verdict.failures.append(f"{where}, the {metric} {description} (evaluate.thresholds).")


def _test_threshold(value: float, threshold: Threshold) -> tuple[bool, str]:
    """Whether the value meets the threshold, and words that say so after `The test auc`."""
    if math.isnan(value):
        return False, "is not a number"
    if threshold.min is not None and value < threshold.min:
        return False, f"is {value:.6g}, below the least allowed, {threshold.min:g}"
    if threshold.max is not None and value > threshold.max:
        return False, f"is {value:.6g}, above the most allowed, {threshold.max:g}"
    bounds = []
    if threshold.min is not None:
        bounds.append(f"at least {threshold.min:g}")
    if threshold.max is not None:
        bounds.append(f"at most {threshold.max:g}")
    return True, f"is {value:.6g}, {' and '.join(bounds)}"


def _check_against_serving(metric: str, serving: ServingModel, options: BlessingOptions, verdict: Verdict) -> None:
    split = verdict.split or ""
    has_max_drop = options.max_drop is not None
    comparison = None
    if serving.why_incomparable:
        problem = f"{serving.why_incomparable}. If it is not meant to replace that one, give it another `name`."
    else:
        problem = f"the {metric} is undefined for it on the {split} rows. Change evaluate.metric."
        comparison = _deciding_comparison(split, metric, serving, options)
    if comparison is None:
        verdict.fail(f"The serving model cannot be compared with this one: {problem}", is_waivable=not has_max_drop)
        return

    verdict.comparison = comparison
    figures = _describe_comparison(comparison, split, has_max_drop)
    if not _is_worse(comparison):
        verdict.passed.append(figures)
        return
    if comparison.is_unseen:
        finding = WORSE_THAN_SERVING
    else:  # Such rows can only favour the serving model: keeping up with it there is proof, and falling behind is not.
        finding = "This model may be worse than the serving one: no rows are known to be new to both"
    verdict.fail(f"{finding}. {figures}", is_waivable=not has_max_drop)


def _deciding_comparison(
    split: str, metric: str, serving: ServingModel, options: BlessingOptions
) -> ServingComparison | None:
    """The comparison by `metric`. If the user chose neither a metric nor a limit, another may take its place."""
    comparison = serving.compare(split, metric, options.max_drop)
    if options.metric or options.max_drop is not None:
        return comparison
    if comparison is None:  # A few rows of one class have no AUC, but they have a loss.
        comparison = serving.compare(split, "loss", None)
    if comparison and metric == "auc" and serving.has_same_thresholds and not _is_worse(comparison):
        # The AUC sees only the order of the rows. A model may have that right, and still predict the wrong class.
        by_accuracy = serving.compare(split, "accuracy", None)
        if by_accuracy and _is_worse(by_accuracy):
            return by_accuracy
    return comparison


def _is_worse(comparison: ServingComparison) -> bool:
    return compare_scores(comparison.metric, comparison.ours, comparison.theirs, comparison.allowed) == "worse"


def _describe_comparison(comparison: ServingComparison, split: str, has_max_drop: bool) -> str:
    rows = counted(comparison.rows, f"{split} row")
    if comparison.is_unseen:
        rows += " that neither model was trained on"
    else:
        rows += " that the serving model may have been trained on"
    scores = (
        f"On {rows}, the {comparison.metric} is {comparison.ours:.6g}, and the serving model's {comparison.theirs:.6g}"
    )
    if compare_scores(comparison.metric, comparison.ours, comparison.theirs) != "worse":
        return f"{scores}."
    drop = -improvement(comparison.metric, comparison.ours, comparison.theirs)
    if has_max_drop:
        return f"{scores}: worse by {drop:.3g}, and evaluate.max_drop allows {comparison.allowed:g}."
    return f"{scores}: worse by {drop:.3g}, and chance explains up to {comparison.allowed:.3g}."
