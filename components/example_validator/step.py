"""The whole ExampleValidator step, as a plain function."""

import os
from collections.abc import Collection, Mapping, Sequence

from ..formats.anomalies import AnomalyReport, anomalies_proto
from ..formats.examples import ExamplesMetadata
from ..formats.statistics import read_statistics
from ..formats.window import Window
from ..metrics.gates import (
    MAX_SHOWN_FINDINGS,
    RUN_ONCE_WITH_WARNINGS,
    SpanPosition,
    advice_for_refused_spans,
    show_span_checks,
)
from ..storage import files
from ..storage.scratch import scratch_folder
from ..system import events
from ..system.wording import counted, format_list
from ..tables.renaming import rename_advice
from ..validation.profiles import TableProfile
from ..workers.tasks import Workers
from .comparison import SpanComparison, checked_columns, read_profile
from .conformance import check_schema, read_pinned_schema
from .options import ValidationOptions
from .spans import check_window

# With no limit in the config, a column gets a warning if this share of its rows has moved.
_NOTABLE_DRIFT = 0.1
# Columns tend to drift together, and the report lists them all.
_MAX_DRIFT_WARNINGS = 3
_SINCE = " since the last accepted run"


def validate(
    examples: str,
    statistics: str,
    splits: Sequence[str],
    previous: str | None,
    folder: str,
    options: ValidationOptions,
    beam_args: Sequence[str] = (),
    unchecked: Collection[str] = (),
) -> list[str]:
    """Checks the data, and returns the reasons to stop the run, followed by the advice. It is empty if the data passes.

    `examples`, `statistics` and `previous`, which is the statistics of the data to compare with, are artifacts'
    folders. The `unchecked` columns are not compared. `folder` gets `anomalies.json`, and TFDV's `SchemaDiff.pb` for
    each split.
    """
    metadata = ExamplesMetadata(features=[], splits={})
    if ExamplesMetadata.is_in(examples):
        metadata = ExamplesMetadata.load(examples)
    types = {feature.name: feature.type for feature in metadata.features}
    unchecked = [*unchecked, *(feature.name for feature in metadata.features if feature.unused)]
    if metadata.time:
        unchecked.append(metadata.time)
    report = AnomalyReport(anomalies=[], warnings=[], drift={})
    advice = []

    if options.pinned_schema:
        with scratch_folder(folder) as scratch:
            schema = read_pinned_schema(options.pinned_schema)
            by_split = {split: read_statistics(statistics, split) for split in splits}
            report.anomalies += check_schema(schema, examples, by_split, Workers(scratch, beam_args))
        if report.anomalies:
            advice.append("Fix the data, or the schema (evaluate.pinned_schema).")
        else:
            events.note("Every row meets the pinned schema.")

    if Window.is_in(examples):
        window = check_window(Window.load(examples), statistics, previous, types, options, unchecked, metadata.rename)
        report.spans = window.checks
        report.drift = window.drift
        report.anomalies += window.anomalies
        report.warnings = [text for check in window.checks if check.status == "warned" for text in check.findings]
        show_span_checks(window.checks)
        if window.renamed:
            advice.append(rename_advice(window.renamed, metadata.rename))
        refused = [check.name for check in window.checks if check.status == "refused"]
        if refused:
            advice.append(advice_for_refused_spans(refused))
    else:
        now = _profile_all_splits(statistics, types, {})
        if now:
            before = _profile_all_splits(previous, types, metadata.rename)
            advice += _check_whole_table(before, now, options, unchecked, report)

    for split in splits:
        proto = anomalies_proto([anomaly for anomaly in report.anomalies if anomaly.split == split])
        path = os.path.join(folder, f"Split-{split}", "SchemaDiff.pb")
        files.write(path, proto.SerializeToString(deterministic=True))
    report.save(folder)
    return _shortened([anomaly.text for anomaly in report.anomalies], MAX_SHOWN_FINDINGS) + advice


def _profile_all_splits(folder: str | None, types: Mapping[str, str], rename: Mapping[str, str]) -> TableProfile | None:
    """The training split's columns, with the rows of all splits, so that another split does not look like lost rows."""
    if not folder:
        return None
    train, *held_out = (read_profile(folder, split, types, types, rename) for split in ("train", "eval", "test"))
    if not train.rows:
        return None
    return TableProfile(train.rows + sum(profile.rows for profile in held_out), train.columns)


def _check_whole_table(
    before: TableProfile | None,
    now: TableProfile,
    options: ValidationOptions,
    unchecked: Collection[str],
    report: AnomalyReport,
) -> list[str]:
    """Checks data that has no window as one span, adds the findings to the report, and returns the advice.

    `before` is the serving model's data, or else the last that passed, if there is any.
    """
    columns = dict(now.columns)
    earlier = {}
    if before:
        columns |= before.columns
        earlier[SpanPosition(0, 0, "")] = before
        new = [name for name in now.columns if name not in before.columns]
        gone = [name for name in before.columns if name not in now.columns]
        for word, names in (("New", new), ("Gone", gone)):
            if names:
                report.warnings.append(f"{word}{_SINCE}: {format_list(map(repr, names))}.")
    limits = checked_columns(options, columns, unchecked)
    comparison = SpanComparison(SpanPosition(1, 1, ""), now, earlier, {}, before, limits, options.max_drift)

    drifts = comparison.drifts()
    report.drift = {drift.feature: drift.distance for drift in drifts}
    drift_warnings = []
    for drift in drifts:
        limit, _ = comparison.drift_limit(drift.feature)
        if limit is None and drift.distance > max(_NOTABLE_DRIFT, drift.sampling_noise):
            drift_warnings.append(f"{drift.describe(_SINCE)}.")
    report.warnings += _shortened(drift_warnings, _MAX_DRIFT_WARNINGS)

    over_limit = list(comparison.limit_findings(drifts, _SINCE))
    broken_limits = dict.fromkeys(finding.key for finding in over_limit)
    advice = [f"{limit}. If the change is real, run once without that key." for limit in broken_limits]

    # Removing a column is a usual thing to try. If the serving model needs it, the Evaluator refuses the new model.
    findings = [finding for finding in comparison.builtin_findings() if finding.kind != "SCHEMA_MISSING_COLUMN"]
    failures = [finding.as_anomaly("Compared with the last accepted run, ") for finding in findings]
    waived = []
    if not options.is_strict:
        waived = _shortened([failure.text for failure in failures], MAX_SHOWN_FINDINGS)
    elif failures:
        report.anomalies += failures
        advice.append(
            f"Fix the data, or train on it under another `name`. If the change is real, {RUN_ONCE_WITH_WARNINGS}."
        )
    report.anomalies += [finding.as_anomaly() for finding in over_limit]

    for warning in report.warnings:
        events.warn(warning)
    for warning in waived:
        events.alert(warning)
    report.warnings += waived
    if drifts and not (drift_warnings or over_limit or failures):
        events.note(f"No drift{_SINCE}: at most {drifts[0].distance:.2f}, in {drifts[0].feature!r}.")
    return advice


def _shortened(sentences: list[str], limit: int) -> list[str]:
    if len(sentences) <= limit:
        return sentences
    return [*sentences[:limit], f"The report has {counted(len(sentences) - limit, 'more finding')}."]
