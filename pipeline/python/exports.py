"""Makes a function public: its arguments are checked, and in a notebook it is quiet and fails in a line."""

import contextlib
import functools
import importlib
import inspect
from typing import Any

from ..display.kernel import short_errors
from ..display.library_logs import quiet_in_kernel
from ..store.damage import naming_damage
from .arguments import check_call

# These functions import libraries that print as they load. `run` and `predict` do too, but silence those themselves,
# as they have output of their own to show meanwhile.
_NOISY_FUNCTIONS = ("create_pipeline", "write_report")


def exported(package: str, module: str, name: str) -> Any:
    """Imports `name` from `module`, which is relative to `package`. Only a function is wrapped."""
    with quiet_in_kernel():
        target = getattr(importlib.import_module(f".{module}", package), name)
    if not inspect.isfunction(target):
        return target

    @functools.wraps(target)
    def public(*arguments: Any, **keywords: Any) -> Any:
        with short_errors(), naming_damage(), contextlib.ExitStack() as stack:
            if name in _NOISY_FUNCTIONS:
                stack.enter_context(quiet_in_kernel())
            check_call(target, arguments, keywords)
            return target(*arguments, **keywords)

    public.__module__ = package  # Where pickle finds it.
    return public
