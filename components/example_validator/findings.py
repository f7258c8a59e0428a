"""An anomaly in plain words, and TFDV's format for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Anomaly:
    split: str
    feature: str
    kind: str  # A name in TFDV's `AnomalyInfo.Type`.
    text: str


def as_proto(anomalies: Sequence[Anomaly]) -> Any:
    from tensorflow_metadata.proto.v0 import anomalies_pb2

    proto = anomalies_pb2.Anomalies(anomaly_name_format=anomalies_pb2.Anomalies.SERIALIZED_PATH)
    for anomaly in anomalies:
        info = proto.anomaly_info[anomaly.feature]
        info.path.step[:], info.severity = [anomaly.feature], anomalies_pb2.AnomalyInfo.ERROR
        info.short_description = short = anomaly.kind.replace("_", " ").capitalize()
        info.description = f"{info.description} {anomaly.text}".strip()
        info.reason.add(type=anomaly.kind, short_description=short, description=anomaly.text)
    return proto
