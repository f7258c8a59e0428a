"""Decides from an evaluation whether the model is blessed, and says why."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..formats.evaluation import Comparison, SplitScores
from ..metrics.gates import ONCE_WITHOUT
from ..metrics.names import is_built_in, is_lower_better, main_metric
from ..system.errors import ConfigError
from ..system.wording import counted, listing
from .options import BlessingOptions, Threshold

# What rows of one class or one value may lack, or rows of which none is flagged, by a metric that they would have.
_UNDEFINED_AT_TIMES = {"r2": "rmse", **dict.fromkeys(("auc", "pr_auc", "precision", "recall", "f1"), "accuracy")}


@dataclass
class Verdict:
    split: str | None
    met: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    comparison: Comparison | None = None

    @property
    def reasons(self) -> list[str]:
        return self.refusals or self.met + self.doubts


@dataclass(frozen=True)
class Rival:
    """The serving model."""

    # Takes a split, a metric and `max_drop`. It gives None where that metric is undefined.
    compare: Callable[[str, str, float | None], Comparison | None]
    obstacle: str = ""  # Why it cannot be asked about these rows.
    is_itself: bool = False
    has_record: bool = True  # Whether it is known which rows it was trained on.


def judge(
    splits: dict[str, SplitScores], options: BlessingOptions, rival: Rival | None = None, is_strict: bool = False
) -> Verdict:
    name: str = options.split or ("test" if "test" in splits else next(iter(splits), ""))
    if name not in splits:
        said = f"There are no labelled {name or 'eval or test'} rows to score"
        if (
            options.thresholds
            or options.max_drop is not None
            or is_strict
            or (options.baseline and options.gates != "warn")
        ):
            return Verdict(None, refusals=[f"{said}, so the checks under evaluate cannot be met. Change the split."])
        return Verdict(None, met=[f"{said}, and no check asks for any."])
    found, verdict = splits[name], Verdict(name)
    if "loss" not in found.metrics:
        weightless = ", or their evaluate.weight is 0 throughout" if options.weight else ""
        verdict.refusals.append(f"Some of the model's answers for {name} rows are not numbers{weightless}.")
        return verdict
    for metric, threshold in options.thresholds.items():
        _hold_to(threshold, metric, found, verdict)
    metric = options.metric or main_metric(found.metrics)
    _require(metric, found.metrics, "evaluate.metric")
    _require_own(metric, found, "evaluate.metric")
    if rival and rival.is_itself:
        verdict.met.append("This model is serving already.")
    elif rival:
        _compare(metric, rival, options, is_strict, verdict)
    elif options.max_drop is not None or is_strict:
        verdict.met.append(f"There is no serving model to compare with{' (evaluate.max_drop)' * (not is_strict)}.")
    if not (verdict.met or verdict.doubts or verdict.refusals or options.baseline):
        verdict.met.append("No threshold is set, and there is no serving model to compare with.")
    return verdict


def _hold_to(threshold: Threshold, metric: str, found: SplitScores, verdict: Verdict) -> None:
    _require(metric, found.metrics, "evaluate.thresholds")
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
                f"Where {column!r} is {listing(undefined, 3)}, the {metric} is undefined, and not checked."
            )
        for one in (one for one in slices if metric in one.metrics):
            is_met, said = _against(one.metrics[metric], threshold)
            if not is_met:
                where = f"Where {column!r} is {one.value} ({one.rows:,} {verdict.split} rows)"
                verdict.refusals.append(f"{where}, the {metric} {said} (evaluate.thresholds).")


def _require(metric: str, metrics: dict[str, float], key: str) -> None:
    name, slash, label = metric.partition("/")
    if metric not in metrics and _UNDEFINED_AT_TIMES.get(name, "") + slash + label not in metrics:
        raise ConfigError(f"{key}: this model has no metric {metric!r}. Choose among {listing(metrics)}.")


def _require_own(metric: str, found: SplitScores, key: str) -> None:
    """Slices and the serving model have only the built-in metrics."""
    own = [name for name in found.metrics if is_built_in(name)]
    if metric in found.metrics and metric not in own:
        raise ConfigError(f"{key} cannot go by {metric}, from train.metrics. Choose among {listing(own)}.")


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


def _compare(metric: str, rival: Rival, options: BlessingOptions, is_strict: bool, verdict: Verdict) -> None:
    split, max_drop = verdict.split or "", options.max_drop
    obstacle, found = rival.obstacle, None
    if not obstacle:
        # A few rows of one class have no AUC, but they have a loss.
        found = rival.compare(split, metric, max_drop)
        if not found and max_drop is None and not options.metric:
            found = rival.compare(split, "loss", None)
        if not found:
            obstacle = f"the {metric} is undefined for it on the {split} rows (evaluate.metric)"
        elif is_strict and rival.has_record and not found.is_unseen:
            obstacle = (
                f"it may have been trained on all the {split} rows, as the split or its columns or period changed"
            )
    if obstacle or not found:
        said = f"The serving model cannot be compared with this one: {obstacle}."
        if is_strict or max_drop is not None:
            without = [ONCE_WITHOUT] * is_strict + ["run once without evaluate.max_drop"] * (max_drop is not None)
            remedy = " and ".join(without).replace("and run once", "and")
            verdict.refusals.append(f"{said} If that is meant, `rowmill promote` this run, or {remedy}.")
        else:
            verdict.doubts.append(f"{said} It is blessed all the same (evaluate.gates).")
        return
    verdict.comparison = found
    drop = (found.ours - found.theirs) * (1 if is_lower_better(found.metric) else -1)
    rows = f"On {counted(found.rows, f'{split} row')} that "
    rows += "neither model was trained on" if found.is_unseen else "the serving model may have been trained on"
    said = f"{rows}, the {found.metric} is {found.ours:.6g}, and the serving model's {found.theirs:.6g}"
    limit = (
        f"noise explains up to {found.allowed:.3g}" if max_drop is None else f"evaluate.max_drop allows {max_drop:g}"
    )
    worse = f"{said}: worse by {drop:.3g}, and {limit}."
    if drop <= 0:
        verdict.met.append(f"{said}.")
    elif max_drop is None and not is_strict:
        remedy = "Set evaluate.gates to strict, or evaluate.max_drop, to keep a worse model from being pushed."
        verdict.doubts.append(
            f"This model is worse than the serving one, and is blessed all the same. {worse} {remedy}"
        )
    elif drop <= found.allowed:
        verdict.met.append(worse)
    else:
        verdict.refusals.append(worse + " To push it all the same, `rowmill promote` this run." * (max_drop is None))
