"""What the ExampleValidator found: in plain words, and in TFDV's format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from .document import Document

# A span is `known` if an earlier run has judged it, and the serving model had it in its window.
SpanStatus = Literal["known", "passed", "accepted", "warned", "refused"]


@dataclass(frozen=True)
class Anomaly:
    split: str
    feature: str
    kind: str  # A name in TFDV's `AnomalyInfo.Type`.
    text: str


class SpanCheck(BaseModel):
    name: str
    rows: int
    status: SpanStatus
    findings: list[str] = []  # Sentences that name the span.


class AnomalyReport(Document):
    FILE = "anomalies.json"

    anomalies: list[Anomaly]
    warnings: list[str]
    drift: dict[str, float]  # By feature, from the largest down.
    spans: list[SpanCheck] = []  # Those of the window, the oldest first.


def anomalies_proto(anomalies: Sequence[Anomaly]) -> Any:
    from tensorflow_metadata.proto.v0 import anomalies_pb2

    proto = anomalies_pb2.Anomalies(anomaly_name_format=anomalies_pb2.Anomalies.SERIALIZED_PATH)
    for anomaly in anomalies:
        info = proto.anomaly_info[anomaly.feature]
        info.path.step[:], info.severity = [anomaly.feature], anomalies_pb2.AnomalyInfo.ERROR
        info.short_description = short = anomaly.kind.replace("_", " ").capitalize()
        info.description = f"{info.description} {anomaly.text}".strip()
        info.reason.add(type=anomaly.kind, short_description=short, description=anomaly.text)
    return proto
