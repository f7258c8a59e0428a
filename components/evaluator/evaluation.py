"""Scores an exported model on every raw eval and test row, and writes `evaluation.json`."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import events, files
from ..errors import DataError, listing
from ..preprocessing import Label, Preprocessing
from ..records.examples import Table, read_rows, sampled
from ..records.rows import Rows, Slots, concatenate
from ..scoring import by_label
from ..served import ServedModel
from ..workers import Workers
from .options import BlessingOptions
from .shard import Scored, ScoreShard, load_model
from .slices import Slicer, choose_slicers

VERSION = 1
FILE = "evaluation.json"
_PAIRS, _SAMPLED_SHARDS, _SAMPLED_ROWS = 1000, 8, 50_000


def evaluate(
    examples: str,
    model: str,
    previous: str | None,
    folder: str,
    options: BlessingOptions,
    beam_args: Sequence[str] = (),
) -> dict[str, dict[str, Any]]:
    """By split: its `rows`, `metrics`, trivial `baseline`, `slices`, and the `previous` model's metrics on them."""
    table, served = Table.load(examples), ServedModel(model)
    fitted, everything = served.fitted, Slots(table.features)
    needed = [feature.name for feature in (*fitted.inputs, *(label.feature for label in fitted.labels))]
    if problem := _lacking(needed, everything) or served.misfit(everything):
        raise DataError(
            f"The model cannot be scored on {examples}: {problem}. Give the examples that it was trained on."
        )
    if previous and (problem := _why_incomparable(earlier := ServedModel(previous), fitted, everything)):
        events.note(f"The latest blessed model cannot be compared with this one: {problem}.")
        previous = None
    needed += [feature.name for feature in earlier.fitted.inputs] if previous else []
    splits = {name: split for name, split in table.splits.items() if name != "train" and split.rows}
    tasks = [
        (os.path.join(examples, shard.path), index, _PAIRS / split.rows)
        for split in splits.values()
        for index, shard in enumerate(split.shards)
    ]

    def sample(slots: Slots) -> Rows:
        chosen = tasks[:: -(-len(tasks) // _SAMPLED_SHARDS) or 1]
        share = _SAMPLED_ROWS * len(tasks) / max(len(chosen) * sum(split.rows for split in splits.values()), 1)
        return concatenate(
            [rows for path, at, _ in chosen for rows in read_rows(path, slots, sampled(at, share))], slots
        )

    slicers = choose_slicers(options.slices, everything, fitted, sample)
    slots = Slots([everything.by_name[name] for name in dict.fromkeys(needed + [one.feature.name for one in slicers])])
    found = {}
    with files.scratch(folder) as scratch:
        try:
            work, sizes = ScoreShard(model, previous, slots, slicers), [files.size(path) for path, *_ in tasks]
            results = Workers(scratch, beam_args).map("Scoring", work, tasks, sizes) if tasks else iter(())
        finally:
            load_model.cache_clear()
        for name, split in splits.items():
            scored = next(results)
            for _ in split.shards[1:]:
                scored.merge(next(results))
            if scored.model.rows:
                found[name] = _described(scored, fitted.labels, slicers)
    labels = [{"name": one.feature.name, "task": one.task, "classes": one.class_names} for one in fitted.labels]
    files.write_json(os.path.join(folder, FILE), VERSION, {"labels": labels, "splits": found})
    return found


def _lacking(needed: Sequence[str], slots: Slots) -> str:
    absent = [name for name in needed if name not in slots.by_name]
    return f"it needs {listing(map(repr, absent), 5)}, which the data lacks" if absent else ""


def _why_incomparable(earlier: ServedModel, fitted: Preprocessing, slots: Slots) -> str:
    def outputs(labels: list[Label]) -> list[Any]:
        return [(label.feature.name, label.feature.size, label.class_names) for label in labels]

    if outputs(theirs := earlier.fitted.labels) != outputs(fitted.labels):
        said = (f"{one.feature.name!r} ({listing(one.class_names, 5) or 'regression'})" for one in theirs)
        return f"it has other outputs, {listing(said)}"
    for feature in earlier.fitted.inputs:
        if (own := slots.by_name.get(feature.name, feature)).columns != feature.columns or (own.type == "date") != (
            feature.type == "date"
        ):
            return f"its {feature.name!r} held something else"
    return _lacking([feature.name for feature in earlier.fitted.inputs], slots) or earlier.misfit(slots)


def _described(scored: Scored, labels: list[Label], slicers: list[Slicer]) -> dict[str, Any]:
    slices: dict[str, list[dict[str, Any]]] = {slicer.feature.name: [] for slicer in slicers}
    for (column, _, value), scores in sorted(scored.slices.items(), key=lambda item: item[0]):
        slices[column].append({"value": value, "rows": scores.rows, "metrics": scores.metrics()})
    for slicer in slicers:
        slicer.check_count(len(slices[slicer.feature.name]))
    details, pairs = scored.model.details(), np.concatenate(scored.pairs)
    width = sum(label.feature.size for label in labels)
    for label, sides in zip(labels, by_label(labels, pairs[:, :width], pairs[:, width:]), strict=True):
        if not label.classes:
            in_own_units = np.stack([(side * label.scales + label.means).ravel() for side in sides], axis=1)
            details[label.feature.name]["pairs"] = in_own_units[np.isfinite(in_own_units).all(axis=1)][
                : 2 * _PAIRS
            ].tolist()
    return {
        "rows": scored.model.rows,
        "left_out_rows": scored.left_out,
        "metrics": scored.model.metrics(),
        "baseline": scored.trivial.metrics(),
        "previous": scored.previous.metrics() if scored.previous.rows else None,
        "slices": slices,
        "details": details,
    }
