"""Starts TensorFlow for a command that only runs SavedModels."""

import importlib
import sys

# TensorFlow imports these if they are installed. They take two fifths of its start, and no SavedModel needs them.
_UNUSED_MODULES = ("keras", "googleapiclient")


def import_bare_tensorflow() -> None:
    """Imports TensorFlow without Keras and Google's cluster client. It is not for a user's own process."""
    hidden = [name for name in _UNUSED_MODULES if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("tensorflow")
    finally:
        for name in hidden:
            del sys.modules[name]
