"""What `/metrics` tells Prometheus."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from .versions import ModelSource
from .watching import KINDS

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Monitor(Collector):
    def __init__(self, source: ModelSource) -> None:
        self._source, self.registry = source, CollectorRegistry()
        own: dict[str, Any] = {"registry": self.registry}
        self.requests = Counter("rowmill_requests", "Requests that were answered.", ("api", "status"), **own)
        self.seconds = Histogram("rowmill_request_seconds", "How long they took.", ("api",), buckets=_SECONDS, **own)
        self.batches = Histogram(
            "rowmill_batch_rows", "Rows in a call of the model.", buckets=(1, 4, 16, 64, 256), **own
        )
        ProcessCollector(**own)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        source, loaded = self._source, self._source.current
        version = GaugeMetricFamily("rowmill_model_version", "The version that serves.", labels=("name", "run_id"))
        version.add_metric((source.name, loaded.run_id or ""), loaded.number or 0)
        values = CounterMetricFamily("rowmill_values", "Values that this version got.", labels=("column", "kind"))
        shares = GaugeMetricFamily("rowmill_value_share", "Their share of the column's.", labels=("column", "kind"))
        for (column, kind), count in (counts := dict(loaded.counts.counts)).items():
            values.add_metric((column, kind), count)
            if kind in KINDS:
                shares.add_metric((column, kind), count / max(counts[column, "all"], 1))
        failures = CounterMetricFamily("rowmill_failed_loads", "Versions that did not load.", source.failures)
        yield from (version, values, shares, failures)
