"""Where a model errs: its worst rows, and its error as time goes on."""

from collections.abc import Sequence

import numpy as np

from ..formats.evaluation import ErrorOverTime, WorstRow
from ..formats.preprocessing import FittedLabel
from ..metrics.decisions import predicted_classes
from ..metrics.scores import compute_metrics, row_errors, split_by_label
from ..records.features import Feature
from ..records.rows import Rows, Slots
from .slices import spelled

MOST_ROWS, _LONGEST_CELL, _MOST_PERIODS, _ROWS_FOR_EACH_PERIOD = 10, 60, 40, 30


def worst_rows(
    rows: Rows,
    slots: Slots,
    shown: Sequence[str],
    labels: Sequence[FittedLabel],
    sides: Sequence[np.ndarray],
    floor: float,
) -> list[WorstRow]:
    """`sides` are the targets and the outputs. It gives none whose error is below `floor`."""
    errors = np.nan_to_num(row_errors(labels, *sides), posinf=0)
    above = np.flatnonzero(errors > floor)
    chosen = above[np.argsort(-errors[above], kind="stable")[:MOST_ROWS]]
    few, pairs = rows.take(chosen), split_by_label(labels, sides[0][chosen], sides[1][chosen])
    cells = {name: _cells(few, slots, name) for name in shown} if len(chosen) else {}
    said = [_answers(label, *pair) for label, pair in zip(labels, pairs, strict=True)]
    return [
        WorstRow(
            error=float(errors[row]),
            true=", ".join(own[at][0] for own in said),
            predicted=", ".join(own[at][1] for own in said),
            cells={name: own[at] for name, own in cells.items()},
        )
        for at, row in enumerate(chosen)
    ]


def _cells(rows: Rows, slots: Slots, name: str) -> list[str]:
    feature, at = slots.by_name[name], slots[name].start
    values = {"bytes": rows.text(at).to_pylist, "int64": lambda: rows.ints[at], "float": lambda: rows.floats[at]}
    return [
        ""
        if not is_there
        else value.decode(errors="replace")[:_LONGEST_CELL]
        if feature.kind == "bytes"
        else spelled(feature, value)
        for value, is_there in zip(values[feature.kind](), rows.present(slots, name)[0], strict=True)
    ]


def _answers(label: FittedLabel, targets: np.ndarray, outputs: np.ndarray) -> list[tuple[str, str]]:
    """Each row's true and predicted value."""
    if not label.classes:
        sides = (side[:, :3] * label.scales[:3] + label.means[:3] for side in (targets, outputs))
        true, predicted = ([" ".join(f"{value:.6g}" for value in row) for row in side.round(9)] for side in sides)
        return list(zip(true, predicted, strict=True))
    probabilities, names = np.c_[1 - outputs, outputs] if label.task == "binary" else outputs, label.class_names
    chosen = zip(targets[:, 0].astype(int), predicted_classes(label, probabilities), probabilities, strict=True)
    return [(names[true], f"{names[answer]} ({own[answer]:.2%})") for true, answer, own in chosen]


def periods_of(times: np.ndarray, most: int = _MOST_PERIODS) -> np.ndarray:
    """Numbers each row's period. Periods have about as many rows each, and never part those of one moment."""
    count = int(np.clip(len(times) // _ROWS_FOR_EACH_PERIOD, 1, most))
    starts = np.unique(np.quantile(times, np.arange(count) / count, method="lower"))
    return np.searchsorted(starts, times, "right") - 1


def error_over_time(
    time: Feature,
    labels: Sequence[FittedLabel],
    times: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    *outputs: np.ndarray,
) -> ErrorOverTime | None:
    """`outputs` are the model's and the baseline's."""
    known = np.flatnonzero(np.isfinite(times) & np.isfinite(outputs[1]).all(axis=1))
    if not len(known):
        return None
    metric, periods, points = "loss" if labels[1:] or labels[0].classes else "mae", periods_of(times[known]), []
    for own in (known[periods == period] for period in range(periods.max() + 1)):
        found = [compute_metrics(labels, targets[own], side[own], weights[own]).get(metric) for side in outputs]
        if len(errors := [error for error in found if error is not None]) == len(found):
            points.append([float(times[own].min()), *errors])
    return ErrorOverTime(column=time.name, type=time.type, metric=metric, points=points)
