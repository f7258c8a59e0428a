"""Rowmill's pipeline: its config, its TFX graph, the local runner, and what to do with a finished run."""

import importlib
from typing import Any

_HOMES = {
    "load_config": "config_file",
    "create_pipeline": "graph",
    "run": "local",
    "predict": "prediction",
    "read_weights": "runs",
    "RowmillError": ".components.errors",
}
__all__ = ["RowmillError", "create_pipeline", "load_config", "predict", "read_weights", "run"]


def __getattr__(name: str) -> Any:
    """Imports TFX only when something that needs it is asked for."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
