"""Checks the data of each new span of a window against the valid spans before it."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ..formats.anomalies import Anomaly, SpanCheck
from ..formats.statistics import span_folder
from ..formats.window import Span, Window
from ..metrics.gates import NEARBY_SPANS, SpanPosition
from ..metrics.span_checks import SpanFindings, check_spans, new_spans
from ..tables import names
from ..tables.renaming import current_names
from ..validation.profiles import TableProfile
from .comparison import SpanComparison, checked_columns, read_profile
from .options import ValidationOptions

# A check reads the nearby spans on both sides. Twice as many stay in memory, so that each is read once.
_CACHED_PROFILES = 4 * NEARBY_SPANS


@dataclass
class WindowFindings:
    """What the checks of a window's data found."""

    checks: list[SpanCheck]  # For each span, the oldest first.
    anomalies: list[Anomaly]  # Of the refused spans.
    drift: dict[str, float]  # Each column's largest in the spans that were measured, from the largest down.
    renamed: dict[str, str]  # The entries of `data.rename` that may fix the refused spans.


def check_window(
    window: Window,
    statistics: str,
    previous: str | None,
    types: Mapping[str, str],
    options: ValidationOptions,
    unchecked: Collection[str],
    rename: Mapping[str, str],
) -> WindowFindings:
    """Checks a window by its `statistics` folder. `types` has each column's type, and `unchecked` the exempt columns.

    `previous` is the statistics folder of the serving model's window. Its spans are known, and the others are new.
    With a query, the spans are checked as they arrived, in the columns that it uses.
    """
    if window.query:
        types = window.query.used
    window_columns = dict.fromkeys(name for span in window.spans for name in span.columns)

    @functools.lru_cache(_CACHED_PROFILES)
    def profile_in(folder: str) -> TableProfile:
        return read_profile(folder, "all", window_columns, types, rename)

    served: list[Span] = []
    folders = {}
    last = None
    if previous and Window.is_in(previous):
        for span in Window.load(previous).spans:
            current = current_names(span.columns, window_columns, rename)
            served.append(replace(span, columns=[current.get(name, name) for name in span.columns]))
        folders = {span.name: span_folder(previous, index) for index, span in enumerate(served)}
    if served:
        last = profile_in(folders[served[-1].name])
    folders |= {span.name: span_folder(statistics, index) for index, span in enumerate(window.spans)}

    if window.query:
        columns = {name for span in (*window.spans, *served) for name in span.columns}
        unchecked = [name for name in window.query.passed_on if names.find(name, unchecked)]
        unchecked += [name for name in columns if not names.find(name, window.query.used)]
    return check_span_profiles(window.spans, served, lambda name: profile_in(folders[name]), options, unchecked, last)


def check_span_profiles(
    spans: list[Span],
    served: list[Span],
    profile_of: Callable[[str], TableProfile],
    options: ValidationOptions,
    unchecked: Collection[str] = (),
    last: TableProfile | None = None,
) -> WindowFindings:
    """Checks the `spans` that are not among the serving model's, `served`.

    `profile_of` takes the name of one of either. `last` is the newest of `served`, as it was read in that run.
    """
    new = new_spans(spans, served)
    window_names = {span.name for span in spans}
    served_names = {span.name for span in served}
    first = SpanPosition.of(spans[0])
    older = [span for span in served if SpanPosition.of(span) < first and span.name not in window_names]
    columns = dict.fromkeys(name for span in (*spans, *older) for name in span.columns)
    limits = checked_columns(options, columns, unchecked)
    drift_limits = [options.max_drift, *(column.max_drift for column in options.columns.values())]
    has_drift_limit = any(limit is not None for limit in drift_limits)
    anomalies_by_span: dict[str, list[Anomaly]] = {}
    renamed_by_span: dict[str, dict[str, str]] = {}
    largest_drift: dict[str, float] = {}

    def profiles(chosen: Sequence[Span]) -> dict[SpanPosition, TableProfile]:
        return {SpanPosition.of(span): profile_of(span.name) for span in chosen}

    def check(span: Span, valid_spans: Sequence[Span]) -> SpanFindings:
        earlier = [*older, *valid_spans][-NEARBY_SPANS:]
        later = spans[spans.index(span) + 1 :][:NEARBY_SPANS]
        if not earlier and span.name in served_names:
            # The oldest span has been corrected, so the known spans that follow it are all there is to go by.
            earlier = [other for other in later if other not in new]
        position = SpanPosition.of(span)
        comparison = SpanComparison(
            position, profile_of(span.name), profiles(earlier), profiles(later), last, limits, options.max_drift
        )

        drifts = []
        if has_drift_limit or span == new[-1]:  # Without a limit, only the newest span's drift is reported.
            drifts = comparison.drifts()
        for drift in drifts:
            largest_drift[drift.feature] = max(drift.distance, largest_drift.get(drift.feature, 0))

        over_limit = list(comparison.limit_findings(drifts))
        findings = comparison.builtin_findings()
        findings += [finding._replace(text=f"{finding.text} ({finding.key})") for finding in over_limit]
        anomalies = [finding.as_anomaly(f"In span {span.name}, ") for finding in findings]
        anomalies_by_span[span.name] = anomalies
        renamed_by_span[span.name] = comparison.renamed_columns(findings)
        return SpanFindings([anomaly.text for anomaly in anomalies], breaks_user_limit=bool(over_limit))

    checks = check_spans(spans, new, check, options)
    refused = [outcome.name for outcome in checks if outcome.status == "refused"]
    return WindowFindings(
        checks=checks,
        anomalies=[anomaly for name in refused for anomaly in anomalies_by_span[name]],
        drift=dict(sorted(largest_drift.items(), key=lambda item: -item[1])),
        renamed={new: old for name in reversed(refused) for new, old in renamed_by_span[name].items()},
    )
