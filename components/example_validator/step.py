"""The whole ExampleValidator step, as a plain function."""

import os
from collections.abc import Collection, Mapping, Sequence

from ..formats.anomalies import Anomalies, Anomaly, as_proto
from ..formats.examples import Examples
from ..formats.statistics import read_statistics
from ..formats.window import Window
from ..metrics.gates import ONCE_WITHOUT, Place, remedy, tell_of
from ..storage import files
from ..system import events
from ..system.wording import counted, listing
from ..workers.tasks import Workers
from .comparison import Comparer, Subject
from .conformance import check_schema, read_pinned
from .options import ValidationOptions
from .profiles import Profile, profile
from .spans import Judged, judge_window

_NOTABLE_DRIFT, _MOST_SAID = 0.1, 12
_SINCE = " since the last accepted run"


def validate(
    examples: str,
    statistics: str,
    splits: Sequence[str],
    previous: str | None,
    folder: str,
    options: ValidationOptions,
    beam_args: Sequence[str] = (),
    unjudged: Collection[str] = (),
) -> list[str]:
    """Writes TFDV's `SchemaDiff.pb` for each split and `anomalies.json`, and returns the reasons to stop."""
    loaded = {split: found for split in splits if (found := read_statistics(statistics, split))}
    table = Examples.load(examples) if Examples.is_in(examples) else Examples(features=[], splits={})
    types = {feature.name: feature.type for feature in table.features}
    unjudged = [*unjudged, *(feature.name for feature in table.features if feature.unused)]
    if time := (table.split_rule or {}).get("time"):
        unjudged = [*unjudged, time]
    found, remedies = Anomalies(anomalies=[], warnings=[], drift={}), []
    if options.pinned_schema:
        with files.scratch(folder) as scratch:
            schema = read_pinned(options.pinned_schema)
            found.anomalies += check_schema(schema, examples, loaded, Workers(scratch, beam_args))
        if found.anomalies:
            remedies.append("Mend the data, or the schema (evaluate.pinned_schema).")
        else:
            events.note("Every row meets the pinned schema.")
    if Window.is_in(examples):
        remedies += _add_spans(
            judge_window(Window.load(examples), statistics, previous, types, options, unjudged), found
        )
    elif now := _whole_profile(statistics, types):
        before = _whole_profile(previous, types) if previous else None
        remedies += _add_whole(before, now, options, unjudged, found)
    for split in splits:
        own = as_proto([anomaly for anomaly in found.anomalies if anomaly.split == split])
        files.write(os.path.join(folder, f"Split-{split}", "SchemaDiff.pb"), own.SerializeToString(deterministic=True))
    found.save(folder)
    return _shortened([anomaly.text for anomaly in found.anomalies], _MOST_SAID) + remedies


def _add_spans(judged: Judged, found: Anomalies) -> list[str]:
    """Returns the remedies."""
    found.spans, found.drift = judged.checks, judged.drift
    found.anomalies += [Anomaly("train", one.feature, one.kind, one.text) for one in judged.findings]
    found.warnings = [text for check in judged.checks if check.status == "warned" for text in check.findings]
    tell_of(judged.checks)
    refused = [check.name for check in judged.checks if check.status == "refused"]
    return [remedy(refused)] if refused else []


def _whole_profile(statistics: str, types: Mapping[str, str]) -> Profile | None:
    """The training split's columns, with the rows of all splits, so that another split does not look like lost rows."""
    profiles = {}
    for split in ("train", "eval", "test"):
        if stored := read_statistics(statistics, split):
            profiles[split] = profile(stored.datasets[0], types)
    if "train" not in profiles:
        return None
    return Profile(sum(part.rows for part in profiles.values()), profiles["train"].columns)


def _add_whole(
    before: Profile | None, now: Profile, options: ValidationOptions, unjudged: Collection[str], found: Anomalies
) -> list[str]:
    """Compares the data with the serving model's, or else the last that passed, and returns the remedies."""
    comparer = Comparer(options, dict.fromkeys([*now.columns, *(before.columns if before else ())]), unjudged, before)
    subject = Subject(Place(1, 1, ""), now, {Place(0, 0, ""): before} if before else {}, {})
    drifts = comparer.drifts(subject)
    breaches = list(comparer.breaches(now, drifts, _SINCE))
    # Removing a column is a usual thing to try. If the serving model needs it, the Evaluator refuses the new model.
    faults = [
        Anomaly("train", fault.feature, fault.kind, f"Compared with the last accepted run, {fault.text}.")
        for fault in comparer.faults(subject)
        if fault.kind != "SCHEMA_MISSING_COLUMN"
    ]
    moved = [
        f"{drift.feature!r} has drifted by {drift.distance:.2f}{_SINCE}: {drift.how}."
        for drift in drifts
        if comparer.limit(drift.feature)[0] is None and drift.distance > max(_NOTABLE_DRIFT, drift.noise)
    ]
    found.drift = {drift.feature: drift.distance for drift in drifts}
    found.warnings = (_changes(before, now) if before else []) + _shortened(moved, 3)
    limits = dict.fromkeys(breach.key for breach in breaches)
    remedies = [f"{limit}. If the change is real, run once without that key." for limit in limits]
    if not options.is_strict:
        found.warnings += _shortened([fault.text for fault in faults], _MOST_SAID)
    elif faults:
        found.anomalies += faults
        remedies.append(f"Mend the data, or train on it under another `name`. If the change is real, {ONCE_WITHOUT}.")
    found.anomalies += [Anomaly("train", breach.feature, breach.kind, f"{breach.text}.") for breach in breaches]
    for warning in found.warnings:
        events.warn(warning)
    if drifts and not (moved or breaches or faults):
        events.note(f"No drift{_SINCE}: at most {drifts[0].distance:.2f}, in {drifts[0].feature!r}.")
    return remedies


def _shortened(sentences: list[str], most: int) -> list[str]:
    more = len(sentences) - most
    return sentences[:most] + ([f"The report has {counted(more, 'more finding')}."] if more > 0 else [])


def _changes(before: Profile, now: Profile) -> list[str]:
    kinds = {
        "New": [name for name in now.columns if name not in before.columns],
        "Gone": [name for name in before.columns if name not in now.columns],
    }
    return [f"{word}{_SINCE}: {listing(map(repr, found))}." for word, found in kinds.items() if found]
