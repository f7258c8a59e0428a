"""What the page says of a window: each span's rows, and what its checks found."""

from dataclasses import dataclass
from typing import Any

from ...components.formats.anomalies import AnomalyReport
from ...components.formats.evaluation import Evaluation
from ...components.formats.window import Window
from .artifacts import Artifacts

_NEWEST = 7
# From the best to the worst, each with its words and its tone.
_STATUSES = {
    "": ("not checked", "neutral"),
    "known": ("passed earlier", "neutral"),
    "passed": ("passed", "good"),
    "accepted": ("accepted", "doubtful"),
    "warned": ("warning", "doubtful"),
    "refused": ("refused", "bad"),
}


@dataclass(frozen=True)
class Checked:
    name: str
    rows: int
    cached: bool
    outcome: str
    tone: str
    findings: list[str]


def spans(stored: Artifacts) -> dict[str, Any] | None:
    """The newest first. Older ones are folded away, unless something was found in them."""
    if not stored.run.spans:
        return None
    documents = stored.document("anomalies", AnomalyReport), stored.document("evaluation", Evaluation)
    checks = [check for document in documents if document for check in document.spans]
    shown, folded = list[Checked](), list[Checked]()
    for at, span in enumerate(reversed(stored.run.spans)):
        own = [check for check in checks if check.name == span["name"]]
        status = max(("", *(check.status for check in own)), key=list(_STATUSES).index)
        findings = [text for check in own for text in check.findings]
        checked = Checked(span["name"], span["rows"], span["cached"], *_STATUSES[status], findings)
        (shown if at < _NEWEST or findings else folded).append(checked)
    window = stored.if_kept("examples", Window)
    return {"shown": shown, "folded": folded, "missing": window.missing if window else []}
