"""The whole ExampleValidator step, as a plain function."""

import os
from collections.abc import Collection, Mapping, Sequence

from ..formats.anomalies import Anomaly, AnomalyReport, anomalies_proto
from ..formats.examples import ExamplesMetadata
from ..formats.statistics import read_statistics
from ..formats.window import Window
from ..metrics.gates import RUN_ONCE_WITH_WARNINGS, SpanPosition, advice_for_refused_spans, show_span_checks
from ..storage import files
from ..storage.scratch import scratch_folder
from ..system import events
from ..system.wording import counted, format_list
from ..validation.profiles import TableProfile, profile_table
from ..workers.tasks import Workers
from .comparison import DataChecker, SpanContext
from .conformance import check_schema, read_pinned_schema
from .options import ValidationOptions
from .spans import WindowFindings, check_window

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
    table = (
        ExamplesMetadata.load(examples)
        if ExamplesMetadata.is_in(examples)
        else ExamplesMetadata(features=[], splits={})
    )
    types = {feature.name: feature.type for feature in table.features}
    unjudged = [*unjudged, *(feature.name for feature in table.features if feature.unused)]
    if time := (table.split_rule or {}).get("time"):
        unjudged = [*unjudged, time]
    found, remedies = AnomalyReport(anomalies=[], warnings=[], drift={}), []
    if options.pinned_schema:
        with scratch_folder(folder) as scratch:
            schema = read_pinned_schema(options.pinned_schema)
            found.anomalies += check_schema(schema, examples, loaded, Workers(scratch, beam_args))
        if found.anomalies:
            remedies.append("Mend the data, or the schema (evaluate.pinned_schema).")
        else:
            events.note("Every row meets the pinned schema.")
    if Window.is_in(examples):
        remedies += _add_spans(
            check_window(Window.load(examples), statistics, previous, types, options, unjudged), found
        )
    elif now := _whole_profile(statistics, types):
        before = _whole_profile(previous, types) if previous else None
        remedies += _add_whole(before, now, options, unjudged, found)
    for split in splits:
        own = anomalies_proto([anomaly for anomaly in found.anomalies if anomaly.split == split])
        files.write(os.path.join(folder, f"Split-{split}", "SchemaDiff.pb"), own.SerializeToString(deterministic=True))
    found.save(folder)
    return _shortened([anomaly.text for anomaly in found.anomalies], _MOST_SAID) + remedies


def _add_spans(judged: WindowFindings, found: AnomalyReport) -> list[str]:
    """Returns the remedies."""
    found.spans, found.drift = judged.checks, judged.drift
    found.anomalies += [Anomaly("train", one.feature, one.kind, one.text) for one in judged.findings]
    found.warnings = [text for check in judged.checks if check.status == "warned" for text in check.findings]
    show_span_checks(judged.checks)
    refused = [check.name for check in judged.checks if check.status == "refused"]
    return [advice_for_refused_spans(refused)] if refused else []


def _whole_profile(statistics: str, types: Mapping[str, str]) -> TableProfile | None:
    """The training split's columns, with the rows of all splits, so that another split does not look like lost rows."""
    profiles = {}
    for split in ("train", "eval", "test"):
        if stored := read_statistics(statistics, split):
            profiles[split] = profile_table(stored.datasets[0], types)
    if "train" not in profiles:
        return None
    return TableProfile(sum(part.rows for part in profiles.values()), profiles["train"].columns)


def _add_whole(
    before: TableProfile | None,
    now: TableProfile,
    options: ValidationOptions,
    unjudged: Collection[str],
    found: AnomalyReport,
) -> list[str]:
    """Compares the data with the serving model's, or else the last that passed, and returns the remedies."""
    comparer = DataChecker(
        options, dict.fromkeys([*now.columns, *(before.columns if before else ())]), unjudged, before
    )
    subject = SpanContext(SpanPosition(1, 1, ""), now, {SpanPosition(0, 0, ""): before} if before else {}, {})
    drifts = comparer.drifts(subject)
    breaches = list(comparer.limit_findings(now, drifts, _SINCE))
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
        remedies.append(
            f"Mend the data, or train on it under another `name`. If the change is real, {RUN_ONCE_WITH_WARNINGS}."
        )
    found.anomalies += [Anomaly("train", breach.feature, breach.kind, f"{breach.text}.") for breach in breaches]
    for warning in found.warnings:
        events.warn(warning)
    if drifts and not (moved or breaches or faults):
        events.note(f"No drift{_SINCE}: at most {drifts[0].distance:.2f}, in {drifts[0].feature!r}.")
    return remedies


def _shortened(sentences: list[str], most: int) -> list[str]:
    more = len(sentences) - most
    return sentences[:most] + ([f"The report has {counted(more, 'more finding')}."] if more > 0 else [])


def _changes(before: TableProfile, now: TableProfile) -> list[str]:
    kinds = {
        "New": [name for name in now.columns if name not in before.columns],
        "Gone": [name for name in before.columns if name not in now.columns],
    }
    return [f"{word}{_SINCE}: {format_list(map(repr, found))}." for word, found in kinds.items() if found]
