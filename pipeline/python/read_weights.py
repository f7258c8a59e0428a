"""`pipeline.read_weights`, which needs no TensorFlow."""

import os
from typing import Any

import pandas

from ...components.formats.weights import read_weight_rows, weights_file
from ...components.storage import files
from ..store import runs
from ..store.record import Run


def read_weights(run: str | os.PathLike[str] | Run = "latest", root: str | os.PathLike[str] | None = None) -> Any:
    """A run's weights.csv, or the one at a path, as a DataFrame of `layer`, `weight`, `index` and float32 `value`."""
    given = run if isinstance(run, Run) else os.fspath(run)
    is_path = isinstance(given, str) and files.exists(given)
    if given in runs.ROLES:  # A folder of pushed models may have that name.
        is_path = is_path and files.is_file(weights_file(str(given)))
    path = weights_file(str(given)) if is_path else runs.weights_path(runs.find_model_run(given, root))
    return pandas.DataFrame(read_weight_rows(path)).astype({"value": "float32"})
