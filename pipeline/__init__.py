"""Rowmill's pipeline: its config, its TFX graph, the local runner, and what to do with a finished run."""

import importlib
from typing import Any

_HOMES = {
    "load_config": "config.loading",
    "create_pipeline": "running.graph",
    "run": "commands.run",
    "run_so_far": "running.lifecycle",
    "predict": "commands.predict",
    "read_weights": "commands.read_weights",
    "write_report": "report",
    "RowmillError": ".components.system.errors",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    """Imports TFX only when something that needs it is asked for."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
