"""Rowmill's TFX components. They exchange TFX's standard artifacts, so they mix with stock components."""

import importlib
from typing import TYPE_CHECKING, Any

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
# Editors and type checkers run no code, so the names are spelled out for them here and below.
__all__ = [
    "Evaluator",
    "ExampleGen",
    "ExampleValidator",
    "Pusher",
    "SchemaGen",
    "StatisticsGen",
    "Trainer",
    "Transform",
    "TransformedBlocks",
    "Tuner",
    "WeightsCsv",
    "WeightsExporter",
]

if TYPE_CHECKING:
    from .evaluator.component import Evaluator
    from .example_gen.component import ExampleGen
    from .example_validator.component import ExampleValidator
    from .executors.artifacts import TransformedBlocks, WeightsCsv
    from .pusher.component import Pusher
    from .schema_gen.component import SchemaGen
    from .statistics_gen.component import StatisticsGen
    from .trainer.component import Trainer
    from .trainer.tuner import Tuner
    from .transform.component import Transform
    from .weights_exporter.component import WeightsExporter
else:

    def __getattr__(name: str) -> Any:
        """Imports TFX only when a component is asked for."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
