"""What `/metrics` tells Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from .versions import ModelSource
from .watching import UNUSUAL_KINDS

_SECONDS_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_ROWS_BUCKETS = (1, 4, 16, 64, 256)


class Monitor(Collector):
    """The server's metrics, in a `registry` of their own."""

    def __init__(self, source: ModelSource) -> None:
        self._source = source
        self.registry = CollectorRegistry()
        self.requests = Counter(
            "rowmill_requests", "Requests that were answered.", ("api", "status"), registry=self.registry
        )
        self.seconds = Histogram(
            "rowmill_request_seconds", "How long they took.", ("api",), buckets=_SECONDS_BUCKETS, registry=self.registry
        )
        self.batches = Histogram(
            "rowmill_batch_rows", "Rows in a call of the model.", buckets=_ROWS_BUCKETS, registry=self.registry
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        """The metrics of the version that serves now. Prometheus's client calls this for each scrape."""
        loaded = self._source.current
        version = GaugeMetricFamily("rowmill_model_version", "The version that serves.", labels=("name", "run_id"))
        version.add_metric((self._source.name, loaded.run_id or ""), loaded.number or 0)
        values = CounterMetricFamily("rowmill_values", "Values that this version got.", labels=("column", "kind"))
        shares = GaugeMetricFamily("rowmill_value_share", "Their share of the column's.", labels=("column", "kind"))
        counts = dict(loaded.value_counter.counts)  # A copy, as the model's thread goes on counting.
        for (column, kind), count in counts.items():
            values.add_metric((column, kind), count)
            if kind in UNUSUAL_KINDS:
                shares.add_metric((column, kind), count / max(counts[column, "all"], 1))
        failures = CounterMetricFamily("rowmill_failed_loads", "Versions that did not load.", self._source.failures)
        yield from (version, values, shares, failures)
