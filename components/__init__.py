"""Rowmill's TFX components. They exchange TFX's standard artifacts, so they mix with stock components."""

import importlib
from typing import Any

_HOMES = {
    "ExampleGen": "example_gen.component",
    "StatisticsGen": "statistics_gen.component",
    "SchemaGen": "schema_gen.component",
    "Transform": "transform.component",
    "ExampleValidator": "example_validator.component",
    "Tuner": "trainer.tuner",
    "Evaluator": "evaluator.component",
    "Pusher": "pusher.component",
    "Trainer": "trainer.component",
    "WeightsExporter": "weights_exporter.component",
    "TransformedBlocks": "executors.artifacts",
    "WeightsCsv": "executors.artifacts",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    """Imports TFX only when a component is asked for."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
