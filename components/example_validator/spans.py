"""Judges each new span of a window alone, against the sound spans before it."""

import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from ..formats.anomalies import SpanCheck
from ..formats.statistics import read_statistics, span_folder
from ..formats.window import Span, Window
from ..metrics.gates import NEARBY_SPANS, SpanPosition
from ..validation.profiles import TableProfile, profile_table
from .comparison import DataChecker, DataFinding, SpanContext
from .options import ValidationOptions

_KEPT_PROFILES = 4 * NEARBY_SPANS


@dataclass
class WindowFindings:
    checks: list[SpanCheck] = field(default_factory=list)
    findings: list[DataFinding] = field(default_factory=list)  # Of the refused spans, as whole sentences.
    drift: dict[str, float] = field(default_factory=dict)  # Each column's largest, in the spans that were measured.


def check_window(
    window: Window,
    statistics: str,
    previous: str | None,
    types: Mapping[str, str],
    options: ValidationOptions,
    unjudged: Collection[str],
) -> WindowFindings:
    """`previous` are the statistics of the serving model's window. Its spans are known, and the others are new."""
    served = Window.load(previous).spans if previous and Window.is_in(previous) else []
    folders = {span.name: span_folder(previous or "", index) for index, span in enumerate(served)}
    folders |= {span.name: span_folder(statistics, index) for index, span in enumerate(window.spans)}

    def read(folder: str) -> TableProfile:
        found = read_statistics(folder, "all")
        return profile_table(found.datasets[0], types) if found else TableProfile(0, {})

    profile_of = functools.lru_cache(_KEPT_PROFILES)(lambda name: read(folders[name]))
    before = read(span_folder(previous or "", len(served) - 1)) if served else None
    return check_span_profiles(window.spans, served, profile_of, options, unjudged, before)


def check_span_profiles(
    spans: list[Span],
    served: list[Span],
    profile_of: Callable[[str], TableProfile],
    options: ValidationOptions,
    unjudged: Collection[str] = (),
    last: TableProfile | None = None,
) -> WindowFindings:
    """`profile_of` takes the name of one of `spans`, or of an older one among `served`.

    `last` is the newest of `served`, as it was read in that run.
    """
    names = {span.name for span in spans}
    older = [span for span in served if SpanPosition.of(span) < SpanPosition.of(spans[0]) and span.name not in names]
    comparer = DataChecker(
        options, dict.fromkeys(name for span in (*spans, *older) for name in span.columns), unjudged, last
    )
    known, sound, judged = {(span.number, span.sha256) for span in served}, [*older], WindowFindings()
    new = [span for span in spans if (span.number, span.sha256) not in known]
    has_limits = options.max_drift is not None or any(one.max_drift is not None for one in options.columns.values())
    for index, span in enumerate(spans):
        check = SpanCheck(name=span.name, rows=span.rows, status="known")
        if (span.number, span.sha256) not in known:
            following = spans[index + 1 :][:NEARBY_SPANS]
            is_corrected = any(
                one.name == span.name for one in served
            )  # If it is the oldest, the served ones follow it.
            sides = sound[-NEARBY_SPANS:] or [one for one in following if is_corrected and one not in new], following
            before, later = ({SpanPosition.of(one): profile_of(one.name) for one in side} for side in sides)
            subject = SpanContext(SpanPosition.of(span), profile_of(span.name), before, later)
            drifts = comparer.drifts(subject) if has_limits or span == new[-1] else []
            judged.drift |= {one.feature: max(one.distance, judged.drift.get(one.feature, 0)) for one in drifts}
            found = [
                _said(one, span)
                for one in (*comparer.faults(subject), *comparer.limit_findings(subject.profile, drifts))
            ]
            stops = options.is_strict or any(one.key for one in found)
            check = options.checked(span, [one.text for one in found], stops)
            judged.findings += found if check.status == "refused" else []
        judged.checks.append(check)
        sound += [span] if check.status != "refused" else []
    judged.drift = dict(sorted(judged.drift.items(), key=lambda item: -item[1]))
    return judged


def _said(finding: DataFinding, span: Span) -> DataFinding:
    limit = f" ({finding.key})" if finding.key else ""
    return DataFinding(finding.feature, finding.kind, f"In span {span.name}, {finding.text}{limit}.", finding.key)
