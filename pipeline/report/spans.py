"""What the page says of a window: each span's rows, and what its checks found."""

from dataclasses import dataclass, field

from ...components.formats.anomalies import AnomalyReport, SpanCheck
from ...components.formats.evaluation import Evaluation
from ...components.formats.window import Window
from .artifacts import RunArtifacts

# This many of the newest spans are always shown: a week of daily ones.
_NEWEST_SPANS = 7
# From the best status to the worst, each with its words and its class of the style sheet.
_STATUSES = {
    "": ("not checked", "neutral"),
    "known": ("passed earlier", "neutral"),
    "passed": ("passed", "good"),
    "accepted": ("accepted", "warning"),
    "warned": ("warning", "warning"),
    "refused": ("refused", "bad"),
}


@dataclass(frozen=True)
class SpanEntry:
    """One span, with the worse outcome of the checks of its data and of its labels."""

    name: str
    rows: int
    cached: bool
    outcome: str
    tone: str
    findings: list[str]


@dataclass
class SpansSection:
    """What spans.html shows. Each list has the newest span first."""

    shown: list[SpanEntry] = field(default_factory=list)
    folded: list[SpanEntry] = field(default_factory=list)  # The older ones in which nothing was found.
    missing: list[str] = field(default_factory=list)  # The names of the gaps in the window.


def spans_section(stored: RunArtifacts) -> SpansSection | None:
    """None for a run without a window."""
    if not stored.run.spans:
        return None
    all_checks: list[SpanCheck] = []
    for document in (stored.document("anomalies", AnomalyReport), stored.document("evaluation", Evaluation)):
        if document:
            all_checks += document.spans

    section = SpansSection()
    for age, span in enumerate(reversed(stored.run.spans)):
        checks = [check for check in all_checks if check.name == span["name"]]
        worst_status = max((check.status for check in checks), key=list(_STATUSES).index, default="")
        outcome, tone = _STATUSES[worst_status]
        findings = [text for check in checks for text in check.findings]
        entry = SpanEntry(span["name"], span["rows"], span["cached"], outcome, tone, findings)
        if age < _NEWEST_SPANS or findings:
            section.shown.append(entry)
        else:
            section.folded.append(entry)
    window = stored.if_kept("examples", Window)
    if window:
        section.missing = window.missing
    return section
