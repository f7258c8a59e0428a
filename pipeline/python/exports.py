"""Makes a function public: its arguments are checked, and in a notebook it is quiet and fails in a line."""

import contextlib
import functools
import importlib
import inspect
from typing import Any

from ..display.kernel import short_errors
from ..display.library_logs import quiet_in_kernel
from .arguments import check_call

# They load libraries as they go. `run` and `predict` do too, but have things to show meanwhile, so they see to it.
_NOISY = ("create_pipeline", "write_report")


def exported(package: str, module: str, name: str) -> Any:
    with quiet_in_kernel():
        found = getattr(importlib.import_module(f".{module}", package), name)
    if not inspect.isfunction(found):
        return found

    @functools.wraps(found)
    def public(*arguments: Any, **named: Any) -> Any:
        with short_errors(), quiet_in_kernel() if name in _NOISY else contextlib.nullcontext():
            check_call(found, arguments, named)
            return found(*arguments, **named)

    public.__module__ = package  # Where pickle finds it.
    return public
