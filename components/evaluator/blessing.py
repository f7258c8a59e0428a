"""Decides from an evaluation whether the model is blessed, and says why."""

from dataclasses import dataclass, field

from ..formats.evaluation import SplitScores
from ..metrics.names import is_lower_better, main_metric
from ..system.errors import ConfigError
from ..system.wording import listing
from .options import BlessingOptions, Threshold

_UNDEFINED_AT_TIMES = ("auc", "r2")  # For rows of one class, or of one value.


@dataclass
class Verdict:
    split: str | None
    met: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)

    @property
    def reasons(self) -> list[str]:
        return self.refusals or self.met + self.doubts


def judge(splits: dict[str, SplitScores], options: BlessingOptions) -> Verdict:
    name: str = options.split or ("test" if "test" in splits else next(iter(splits), ""))
    if name not in splits:
        said = f"There are no labelled {name or 'eval or test'} rows to score"
        if options.thresholds or options.max_drop is not None:
            return Verdict(None, refusals=[f"{said}, so the checks under evaluate cannot be met. Change the split."])
        return Verdict(None, met=[f"{said}, and no check asks for any."])
    found, verdict = splits[name], Verdict(name)
    if "loss" not in found.metrics:
        verdict.refusals.append(f"Some of the model's answers for {name} rows are not numbers.")
        return verdict
    for metric, threshold in options.thresholds.items():
        _hold_to(threshold, metric, found, verdict)
    metric = options.metric or main_metric(found.metrics)
    _require(metric, found.metrics, "evaluate.metric")
    _require_own(metric, found, "evaluate.metric")
    if found.previous:
        _compare(metric, found, options.max_drop, verdict)
    elif options.max_drop is not None:
        verdict.met.append("There is no blessed model to compare with (evaluate.max_drop).")
    if not (verdict.met or verdict.doubts or verdict.refusals):
        verdict.met.append("No threshold is set, and there is no blessed model to compare with.")
    return verdict


def _hold_to(threshold: Threshold, metric: str, found: SplitScores, verdict: Verdict) -> None:
    _require(metric, found.metrics, "evaluate.thresholds")
    if threshold.slices:
        _require_own(metric, found, "evaluate.thresholds with slices")
    if metric not in found.metrics:
        verdict.refusals.append(f"The {verdict.split} rows' labels are all the same, so {metric} is undefined.")
        return
    is_met, said = _against(found.metrics[metric], threshold)
    (verdict.met if is_met else verdict.refusals).append(f"The {verdict.split} {metric} {said} (evaluate.thresholds).")
    for column, slices in found.slices.items() if threshold.slices else ():
        for one in (one for one in slices if metric in one.metrics):
            is_met, said = _against(one.metrics[metric], threshold)
            if not is_met:
                where = f"Where {column!r} is {one.value} ({one.rows:,} {verdict.split} rows)"
                verdict.refusals.append(f"{where}, the {metric} {said} (evaluate.thresholds).")


def _require(metric: str, metrics: dict[str, float], key: str) -> None:
    could_be = {"auc": "accuracy", "r2": "rmse"}.get(metric)
    if metric not in metrics and not (could_be in metrics and metric in _UNDEFINED_AT_TIMES):
        raise ConfigError(f"{key}: this model has no metric {metric!r}. Choose among {listing(metrics)}.")


def _require_own(metric: str, found: SplitScores, key: str) -> None:
    """Slices and the latest blessed model have only the metrics that the baseline has too."""
    if metric in found.metrics and metric not in found.baseline:
        raise ConfigError(f"{key} cannot go by {metric}, from train.metrics. Choose among {listing(found.baseline)}.")


def _against(value: float, threshold: Threshold) -> tuple[bool, str]:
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


def _compare(metric: str, found: SplitScores, max_drop: float | None, verdict: Verdict) -> None:
    ours, theirs = found.metrics.get(metric), (found.previous or {}).get(metric)
    if ours is None or theirs is None:
        said = f"The latest blessed model cannot be compared by {metric}. Choose another evaluate.metric."
        (verdict.doubts if max_drop is None else verdict.refusals).append(said)
        return
    drop = ours - theirs if is_lower_better(metric) else theirs - ours
    said = f"The {verdict.split} {metric} is {ours:.6g}, and the latest blessed model's on the same rows {theirs:.6g}"
    if drop <= (max_drop or 0):
        verdict.met.append(f"{said}.")
    elif max_drop is None:
        verdict.doubts.append(f"{said}. Set evaluate.max_drop to keep a worse model from being blessed.")
    else:
        verdict.refusals.append(f"{said}: worse by {drop:.3g}, and evaluate.max_drop allows {max_drop:g}.")
