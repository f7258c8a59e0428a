"""The whole ExampleValidator step, as a plain function."""

import os
from collections.abc import Sequence
from typing import Any

from ..formats.anomalies import Anomalies, Anomaly, as_proto
from ..formats.statistics import read_statistics
from ..system import events, files
from ..system.wording import counted, listing
from ..workers.tasks import Workers
from .conformance import check_schema, read_pinned
from .drift import measure_drift
from .options import ValidationOptions

_NOTABLE_DRIFT, _MOST_SAID = 0.1, 12


def validate(
    examples: str,
    statistics: str,
    splits: Sequence[str],
    previous: str | None,
    folder: str,
    options: ValidationOptions,
    beam_args: Sequence[str] = (),
) -> list[str]:
    """Writes TFDV's `SchemaDiff.pb` for each split and `anomalies.json`, and returns the reasons to stop."""
    loaded = {split: found for split in splits if (found := read_statistics(statistics, split))}
    anomalies, drifts, changes = list[Anomaly](), [], []
    if options.pinned_schema:
        with files.scratch(folder) as scratch:
            anomalies += check_schema(read_pinned(options.pinned_schema), examples, loaded, Workers(scratch, beam_args))
    remedies = ["Mend the data, or the schema (evaluate.pinned_schema)."] if anomalies else []
    if previous and "train" in loaded and (before := read_statistics(previous, "train")):
        sides = before.datasets[0], loaded["train"].datasets[0]
        drifts, changes = sorted(measure_drift(*sides), key=lambda drift: -drift.distance), _changes(*sides)
    limit = options.max_drift
    moved = [one for one in drifts if one.distance > (max(_NOTABLE_DRIFT, one.noise) if limit is None else limit)]
    said = [f"{one.feature!r} has drifted by {one.distance:.2f} since the previous run: {one.how}." for one in moved]
    if limit is not None and moved:
        for one, text in zip(moved, said, strict=True):
            measure = "JENSEN_SHANNON_DIVERGENCE" if one.is_numeric else "L_INFTY"
            anomalies.append(Anomaly("train", one.feature, f"COMPARATOR_{measure}_HIGH", text))
        remedies.append(f"evaluate.max_drift allows {limit:g}. If the change is real, run once without that key.")
    warnings = changes + (_shortened(said, 3) if limit is None else [])
    for warning in warnings:
        events.warn(warning)
    for split in splits:
        own = as_proto([anomaly for anomaly in anomalies if anomaly.split == split])
        files.write(os.path.join(folder, f"Split-{split}", "SchemaDiff.pb"), own.SerializeToString(deterministic=True))
    Anomalies(anomalies=anomalies, warnings=warnings, drift={one.feature: one.distance for one in drifts}).save(folder)
    if not anomalies and options.pinned_schema:
        events.note("Every row meets the pinned schema.")
    if drifts and not moved:
        events.note(f"No drift since the previous run: at most {drifts[0].distance:.2f}, in {drifts[0].feature!r}.")
    return _shortened([anomaly.text for anomaly in anomalies], _MOST_SAID) + remedies


def _shortened(sentences: list[str], most: int) -> list[str]:
    more = len(sentences) - most
    return sentences[:most] + ([f"The report has {counted(more, 'more finding')}."] if more > 0 else [])


def _changes(before: Any, now: Any) -> list[str]:
    old, new = (dict.fromkeys(one.path.step[0] for one in side.features) for side in (before, now))
    kinds = {
        "New since the previous run: {}.": [name for name in new if name not in old],
        "Gone since the previous run: {}.": [name for name in old if name not in new],
    }
    return [sentence.format(listing(map(repr, found))) for sentence, found in kinds.items() if found]
