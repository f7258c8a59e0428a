"""What a verdict must not pass over: a baseline that is better, a class that is never answered, too few positives."""

from collections.abc import Sequence

from ..formats.evaluation import SplitScores
from ..formats.preprocessing import Label
from ..metrics.baseline import standing
from ..metrics.names import RARE, main_metric
from ..system.wording import counted
from .blessing import Verdict
from .options import BlessingOptions

_FEW_RARE, _FEW = 30, 5


def hold_to_baseline(found: SplitScores, options: BlessingOptions, is_strict: bool, verdict: Verdict) -> None:
    """For a baseline that is a column, or the mean of each key. The column is a gate, unless `gates` says no."""
    stops = is_strict or bool(options.baseline and options.gates != "warn")
    ours, failures = found.beside_baseline, verdict.refusals if stops else verdict.doubts
    if not ours:
        failures.append(f"No {verdict.split} row has a value in {found.baseline_name}. Check evaluate.baseline.")
        return
    main = options.metric or {"r2": "rmse"}.get(name := main_metric(ours), name)
    rows = counted(found.baseline_rows, f"{verdict.split} row") + " that it covers" * (found.baseline_rows < found.rows)
    for metric in dict.fromkeys([main, "mae" if "mae" in ours and not options.metric else main]):
        how = standing(metric, ours.get(metric), found.baseline.get(metric))
        if not how:
            failures.append(f"The {metric} is undefined on the {rows}, so {found.baseline_name} cannot be compared.")
            continue
        scores = f"its {metric} is {ours[metric]:.6g} against {found.baseline[metric]:.6g}"
        said = f"{found.baseline_name} on the {rows}: {scores}."
        if how != "better":
            remedy = "Give it recent values of the label as columns, which data.query can make."
            (failures if metric == main else verdict.doubts).append(f"The model does not beat {said} {remedy}")
        elif metric == main:
            verdict.met.append(f"The model beats {said}")


def doubts_of_classes(labels: Sequence[Label], split: str, found: SplitScores) -> list[str]:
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
        if rows[rarer] < (_FEW_RARE if rows[rarer] < RARE * found.rows else _FEW):
            bounds = found.intervals.get("pr_auc" + suffix)
            rough = f", so the pr_auc may be anywhere from {bounds[0]:.2f} to {bounds[1]:.2f}" if bounds else ""
            said.append(
                f"This verdict rests on {counted(rows[rarer], f'{split} row')} of the class {names[rarer]!r}{rough}. "
                "Hold out more rows (split) to narrow that."
            )
    return said
