"""Rowmill's pipeline: its config, its TFX graph, the local runner, and what to do with a finished run."""

from typing import TYPE_CHECKING, Any

_HOMES = {
    "load_config": "config.loading",
    "create_pipeline": "running.graph",
    "run": "python.run",
    "run_so_far": "running.lifecycle",
    "predict": "python.predict",
    "evaluate": "python.evaluate",
    "load": "python.load",
    "read_weights": "python.read_weights",
    "dataset": "python.dataset",
    "write_weights": "python.write_weights",
    "write_report": "report.writing",
    "rollback": "commands.rollback",
    "promote": "commands.rollback",
    "Run": "store.record",
    "RowmillError": ".components.system.errors",
}
# Editors and type checkers run no code, so the names are spelled out for them here and below.
__all__ = [
    "RowmillError",
    "Run",
    "create_pipeline",
    "dataset",
    "evaluate",
    "load",
    "load_config",
    "predict",
    "promote",
    "read_weights",
    "rollback",
    "run",
    "run_so_far",
    "write_report",
    "write_weights",
]

if TYPE_CHECKING:
    from ..components.system.errors import RowmillError
    from .commands.rollback import promote, rollback
    from .config.loading import load_config
    from .python.dataset import dataset
    from .python.evaluate import evaluate
    from .python.load import load
    from .python.predict import predict
    from .python.read_weights import read_weights
    from .python.run import run
    from .python.write_weights import write_weights
    from .report.writing import write_report
    from .running.graph import create_pipeline
    from .running.lifecycle import run_so_far
    from .store.record import Run
else:

    def __getattr__(name: str) -> Any:
        """Imports TFX only when something that needs it is asked for."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .python.exports import exported

        return globals().setdefault(name, exported(__name__, _HOMES[name], name))


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
