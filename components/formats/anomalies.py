"""The ExampleValidator's results: `anomalies.json` in plain words, and the same in TFDV's format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from .document import Document

# A span is `known` if an earlier run has checked it, and the serving model had it in its window.
SpanStatus = Literal["known", "passed", "accepted", "warned", "refused"]


@dataclass(frozen=True)
class Anomaly:
    """One way in which a feature fails a check."""

    split: str
    feature: str
    kind: str  # A name in TFDV's `AnomalyInfo.Type`.
    text: str  # The message for the user.


class SpanCheck(BaseModel):
    """The result of checking one span of a window."""

    name: str
    rows: int
    status: SpanStatus
    findings: list[str] = []  # Messages, each of which names the span.


class AnomalyReport(Document):
    """All that the ExampleValidator found."""

    FILE = "anomalies.json"

    anomalies: list[Anomaly]
    warnings: list[str]  # Messages that do not stop a run.
    drift: dict[str, float]  # By feature, its distance from the earlier data, the largest first.
    spans: list[SpanCheck] = []  # The window's spans, the oldest first.


def anomalies_proto(anomalies: Sequence[Anomaly]) -> Any:
    """The anomalies as TFDV's `Anomalies` message, with one entry for each feature."""
    from tensorflow_metadata.proto.v0 import anomalies_pb2

    proto = anomalies_pb2.Anomalies(anomaly_name_format=anomalies_pb2.Anomalies.SERIALIZED_PATH)
    for anomaly in anomalies:
        info = proto.anomaly_info[anomaly.feature]
        title = anomaly.kind.replace("_", " ").capitalize()
        info.path.step[:] = [anomaly.feature]
        info.severity = anomalies_pb2.AnomalyInfo.ERROR
        info.short_description = title
        info.description = f"{info.description} {anomaly.text}".strip()
        info.reason.add(type=anomaly.kind, short_description=title, description=anomaly.text)
    return proto
