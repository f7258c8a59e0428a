"""`pipeline.read_weights`, which needs no TensorFlow."""

import os
from typing import Any

import pandas

from ...components.formats.weights import describe_damage, holds_weights, read_weight_rows, weights_file
from ...components.system.errors import ConfigError, DataError
from ..config.references import is_path
from ..store.lookup import refuse_folder_that_is_tag
from ..store.model_runs import find_model_run, weights_path
from ..store.pushed_runs import holds_model
from ..store.record import Run
from ..store.root import Store


def read_weights(run: str | os.PathLike[str] | Run = "latest", root: str | os.PathLike[str] | None = None) -> Any:
    """A run's weights.csv, or the one at a path, as a DataFrame of `layer`, `weight`, `index` and float32 `value`."""
    path = _weights_path(run, root)
    try:
        rows = read_weight_rows(path)
    except ValueError as error:
        raise DataError(describe_damage(path, error)) from None
    return pandas.DataFrame(rows).astype({"value": "float32"})


def _weights_path(run: str | os.PathLike[str] | Run, root: str | os.PathLike[str] | None) -> str:
    if isinstance(run, Run):
        return weights_path(find_model_run(run))
    given = os.path.expanduser(run)
    if not is_path(given, holds_weights) or holds_model(given):
        return weights_path(find_model_run(given, root))
    refuse_folder_that_is_tag(given, lambda: Store(root))
    if not holds_weights(given):
        raise ConfigError(f"There is no weights.csv at {given}. Give that file, its folder or a RUN.")
    return weights_file(given)
