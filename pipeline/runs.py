"""A run's record, kept in ML Metadata on the run's own context. Reading it needs no TensorFlow."""

import dataclasses
import json
import os
from dataclasses import dataclass, field
from typing import Any

from ..components import files
from ..components.errors import ConfigError, DataError, listing
from .config import default_root

VERSION = 1
_CONTEXT, _RECORD = "pipeline_run", "rowmill_run"  # The first is TFX's own name.


@dataclass
class Run:
    run_id: str
    name: str
    status: str = "running"
    rows: dict[str, int] = field(default_factory=dict)
    rejected_rows: int = 0
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    baseline: dict[str, dict[str, float]] = field(default_factory=dict)  # The metrics of the mean or the majority.
    evaluation: dict[str, Any] = field(default_factory=dict)
    tuning: dict[str, Any] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)  # Why a gate said no.
    steps: list[dict[str, Any]] = field(default_factory=list)
    paths: dict[str, str] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)


def connection_config(root: str) -> Any:
    from ml_metadata.proto import metadata_store_pb2

    config = metadata_store_pb2.ConnectionConfig()
    config.sqlite.filename_uri = os.path.join(root, "metadata.sqlite")
    config.sqlite.connection_mode = config.sqlite.READWRITE_OPENCREATE
    return config


def _store(root: str) -> Any:
    import ml_metadata

    return ml_metadata.MetadataStore(connection_config(root))


def save_run(run: Run, root: str) -> None:
    from ml_metadata.proto import metadata_store_pb2

    store = _store(root)
    context = store.get_context_by_type_and_name(_CONTEXT, run.run_id)
    if context is None:
        kind = store.put_context_type(
            metadata_store_pb2.ContextType(name=_CONTEXT), can_add_fields=True, can_omit_fields=True
        )
        context = metadata_store_pb2.Context(type_id=kind, name=run.run_id)
    context.custom_properties[_RECORD].string_value = json.dumps({"version": VERSION, **dataclasses.asdict(run)})
    store.put_contexts([context])


def find_model_run(given: "str | Run", root: str | os.PathLike[str] | None = None) -> Run:
    """The run with this id or prefix, which must have made a model. `latest` is the last one that did."""
    found = [given] if isinstance(given, Run) else _matching(given, default_root(root))
    if with_model := [run for run in found if "model" in run.paths]:
        return with_model[-1]
    raise ConfigError(
        f"Run {found[-1].run_id} made no model: its status is {found[-1].status}. Run the whole graph first."
    )


def _matching(given: str, root: str) -> list[Run]:
    has_store = os.path.exists(connection_config(root).sqlite.filename_uri)
    contexts = sorted(_store(root).get_contexts_by_type(_CONTEXT), key=lambda context: context.id) if has_store else []
    contexts = [context for context in contexts if _RECORD in context.custom_properties]
    if not contexts:
        raise ConfigError(f"{root} holds no run. Run `rowmill run` first, or give its folder with --root.")
    found = [context for context in contexts if given == "latest" or context.name.startswith(given)]
    if not found or (len(found) > 1 and given != "latest"):
        problem = f"{len(found)} runs start" if found else "No run starts"
        raise ConfigError(
            f"{problem} with {given!r}. "
            f"Give `latest` or one of {listing((c.name for c in (found or contexts)[::-1]), 4)}."
        )
    records = [json.loads(context.custom_properties[_RECORD].string_value) for context in found]
    if any(record.pop("version") > VERSION for record in records):
        raise DataError(f"{root} holds runs of a later Rowmill. Upgrade Rowmill.")
    return [Run(**record) for record in records]


def read_weights(run: "str | os.PathLike[str] | Run" = "latest", root: str | os.PathLike[str] | None = None) -> Any:
    """A run's weights.csv, or the one at a path, as a DataFrame of `layer`, `weight`, `index` and float32 `value`."""
    import pandas

    if isinstance(run, Run) or not os.path.exists(run):
        found = find_model_run(run if isinstance(run, Run) else os.fspath(run), root)
        if "weights" not in found.paths:
            raise ConfigError(f"Run {found.run_id} stopped before WeightsExporter. Run it again without --until.")
        path = found.paths["weights"]
    else:
        path = os.path.join(run, "weights.csv") if os.path.isdir(run) else os.fspath(run)
    with files.reader(path) as file:
        frame = pandas.read_csv(file, dtype=str, keep_default_na=False)
    names = {column: frame[column].str.removeprefix("'") for column in ("layer", "weight")}
    return frame.assign(**names, value=frame["value"].astype("float64").astype("float32"))
