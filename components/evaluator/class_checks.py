"""What a verdict must not pass over: a baseline that is better, a class that is never answered, too few positives."""

from collections.abc import Callable, Sequence

from ..formats.evaluation import SplitScores
from ..formats.preprocessing import FittedLabel
from ..metrics.baseline import standing
from ..metrics.headline import RARE_SHARE, main_metric
from ..metrics.registry import improvement
from ..system.wording import counted
from .blessing import Verdict
from .options import BlessingOptions

_FEW_RARE, _FEW = 30, 5
_GIVE_LAGS = "Give it recent values of the label as columns, which data.query can make."


def check_against_baseline(
    scores: SplitScores, options: BlessingOptions, verdict: Verdict, noise: Callable[[str], float]
) -> None:
    """For a baseline that is a column, or the mean of each key.

    The model must beat one that the config names. With a key that Rowmill found, no model may be able to, so it is
    enough not to trail by more than `noise` gives for the metric.
    """
    ours, baseline = scores.beside_baseline, scores.baseline_name
    if not ours:
        verdict.fail(f"No {verdict.split} row has a value in {baseline}. Check evaluate.baseline.")
        return
    metric = options.metric or main_metric(ours)
    if metric == "r2" and not options.metric:
        metric = "rmse"
    rows = counted(scores.baseline_rows, f"{verdict.split} row")
    if scores.baseline_rows < scores.rows:
        rows += " that it covers"

    def against(metric: str) -> str:
        return f"{baseline} on the {rows}: its {metric} is {ours[metric]:.6g} against {scores.baseline[metric]:.6g}."

    how = standing(metric, ours.get(metric), scores.baseline.get(metric))
    is_asked = bool(options.baseline or options.key)
    if not how:
        verdict.fail(f"The {metric} is undefined on the {rows}, so {baseline} cannot be compared.")
    elif how == "better":
        verdict.met.append(f"The model beats {against(metric)}")
    elif is_asked or improvement(metric, ours[metric], scores.baseline[metric]) < -noise(metric):
        verdict.fail(f"The model does not beat {against(metric)} {_GIVE_LAGS}")
    else:
        verdict.doubts.append(f"The model only keeps up with {against(metric)} {_GIVE_LAGS}")
    if not options.metric and standing("mae", ours.get("mae"), scores.baseline.get("mae")) in ("worse", "same"):
        verdict.doubts.append(f"The model does not beat {against('mae')} {_GIVE_LAGS}")


def class_warnings(labels: Sequence[FittedLabel], split: str, found: SplitScores) -> list[str]:
    said = []
    for label in (label for label in labels if label.task == "binary"):
        matrix, names = found.details[label.feature.name]["confusion"], label.class_names
        suffix, rows = f"/{label.feature.name}" if labels[1:] else "", list(map(sum, matrix))
        for at in (at for at in (0, 1) if rows[at] and not matrix[0][at] + matrix[1][at]):
            threshold = label.decision.threshold if label.decision else 0.5
            said.append(
                f"The model answers {names[at]!r} for no {split} row, though {rows[at]:,} of them "
                f"{'is' if rows[at] == 1 else 'are'}: its threshold is {threshold:.3g}. "
                "Choose one with evaluate.decision, such as f1 or {recall: 0.8}."
            )
        rarer = int(rows[1] <= rows[0])
        if rows[rarer] < (_FEW_RARE if rows[rarer] < RARE_SHARE * found.rows else _FEW):
            bounds = found.intervals.get("pr_auc" + suffix)
            rough = f", so the pr_auc may be anywhere from {bounds[0]:.2f} to {bounds[1]:.2f}" if bounds else ""
            said.append(
                f"This verdict rests on {counted(rows[rarer], f'{split} row')} of the class {names[rarer]!r}{rough}. "
                "Hold out more rows (split) to narrow that."
            )
    return said
