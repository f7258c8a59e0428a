"""A run's record, kept in ML Metadata on the run's own context. Reading it needs no TensorFlow."""

import dataclasses
import datetime
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..components import events, files, manifests, properties
from ..components.errors import ConfigError, DataError, listing
from . import liveness
from .store import Store, channels, moved, text_of

VERSION = 2
CONTEXT, _RECORD = "pipeline_run", "rowmill_run"  # The first is TFX's own name.
# A few fields of each record are repeated on a context of their own, so that listing runs need not load the records.
_SUMMARY = "rowmill_summary"
ROOT_CONTEXT = "rowmill_root"  # A store that has one has a summary for each run.
_MAIN_METRICS = ("auc", "accuracy", "rmse", "loss")
_HASHED_OUTPUTS = {"examples": "examples", "transform_graph": "transform", "blocks": "blocks"}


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
    # The finished steps: `name`, `seconds`, `cached`, `why` it was not, and `notes` (`text`, `warning`).
    steps: list[dict[str, Any]] = field(default_factory=list)
    paths: dict[str, str] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)  # The keys that differ from their defaults.
    resolved_config: dict[str, Any] = field(default_factory=dict)
    started: str = ""
    finished: str = ""
    unfinished_step: str = ""  # The step that is going, or that the run ended in.
    error: str = ""
    orchestrator: str = "local"
    cache: bool = True
    edges: list[list[str]] = field(default_factory=list)  # From node to node, resolvers too.
    inputs: list[dict[str, Any]] = field(default_factory=list)  # The data: `path`, `split`, `bytes`, `sha256`.
    # By config key, the other files that the run read: `reference`, `sha256`, and of small ones the `content`.
    attached: dict[str, dict[str, Any]] = field(default_factory=dict)
    outputs: dict[str, dict[str, Any]] = field(default_factory=dict)  # `step`, `artifact_id`, `uri`, `content_hash`.
    hashes: dict[str, str] = field(default_factory=dict)
    seed: int | None = None
    device: str = ""  # What the model was trained on, even if that step was cached.
    environment: dict[str, Any] = field(default_factory=dict)
    git: dict[str, Any] = field(default_factory=dict)
    reproduction: dict[str, Any] = field(default_factory=dict)  # `of` which run, and once known if it is `identical`.
    freed: str = ""  # When `gc` freed the artifacts that no kept run shared.
    root: str = ""
    root_id: str | None = None

    @property
    def folder(self) -> str:
        return os.path.join(self.root, self.name, "runs", self.run_id)


@dataclass
class Summary:
    run_id: str
    name: str
    status: str
    started: str
    finished: str
    metric: dict[str, Any]  # `split`, `name` and `value`, if the run has any.
    inputs: list[dict[str, Any]]
    hashes: dict[str, str]
    paths: dict[str, str]
    reproduction_of: str | None
    freed: bool
    root: str
    root_id: str | None

    @classmethod
    def of(cls, run: Run) -> "Summary":
        metrics = (
            {"split": split, "name": name, "value": value}
            for split in ("test", "eval")
            for main in _MAIN_METRICS
            for name, value in run.metrics.get(split, {}).items()
            if name.partition("/")[0] == main
        )
        return cls(
            run_id=run.run_id,
            name=run.name,
            status=run.status,
            started=run.started,
            finished=run.finished,
            metric=next(metrics, {}),
            inputs=run.inputs,
            hashes=run.hashes,
            paths={key: run.paths[key] for key in ("weights", "model", "pushed") if key in run.paths},
            reproduction_of=run.reproduction.get("of"),
            freed=bool(run.freed),
            root=run.root,
            root_id=run.root_id,
        )


def now() -> str:
    return _moment(datetime.datetime.now(datetime.timezone.utc))


def _moment(time: datetime.datetime) -> str:
    return time.isoformat(timespec="milliseconds")


def save_run(run: Run, store: Store) -> None:
    record = store.context(CONTEXT, run.run_id)
    record.custom_properties[_RECORD].string_value = json.dumps({"version": VERSION, **dataclasses.asdict(run)})
    if not store.put(record, summary_context(run, store)):
        save_run(run, store)


def summary_context(run: Run, store: Store) -> Any:
    context = store.context(_SUMMARY, run.run_id)
    context.custom_properties[_SUMMARY].string_value = json.dumps({"version": VERSION, **vars(Summary.of(run))})
    return context


def note_output(run: Run, step: str, key: str, artifact: Any) -> None:
    """Adds an artifact of ML Metadata to the run's `outputs` and `hashes`."""
    content = text_of(artifact, manifests.CONTENT_HASH)
    run.outputs[key] = {"step": step, "artifact_id": artifact.id, "uri": artifact.uri, "content_hash": content}
    hashes = manifests.hashes(text_of(artifact, manifests.MANIFEST))
    if key in _HASHED_OUTPUTS:
        run.hashes[_HASHED_OUTPUTS[key]] = text_of(artifact, properties.CONSTANTS_HASH) or content
    elif key == "weights":
        run.hashes["weights"] = hashes["weights.csv"]
    elif key == "model":
        served = {name.removeprefix("Format-Serving/"): digest for name, digest in hashes.items()}
        run.hashes |= {"model": manifests.of_saved_model(served), "keras": hashes["model.keras"]}


def note_fields(run: Run, artifact: Any) -> None:
    """Adds what a step has said through its artifact."""
    fields = json.loads(text_of(artifact, properties.RECORD) or "{}")
    run.paths |= {
        key: os.path.join(artifact.uri, path) if files.is_local(path) else path
        for key, path in fields.pop("paths", {}).items()
    }
    for name, value in fields.items():
        setattr(run, name, value)
    run.device = run.training.get("device", "")
    run.reasons += json.loads(text_of(artifact, properties.REFUSAL) or "[]")


def _document(text: str, store: Store) -> dict[str, Any]:
    """A record or a summary, with its paths where the root is now."""
    document = json.loads(text)
    if document.pop("version") > VERSION:
        raise DataError(f"{store.root} holds runs of a later Rowmill. Upgrade Rowmill.")
    if "root" not in document:  # Version 1.
        document |= {"root": document["paths"]["log"].rsplit("/", 4)[0], "root_id": store.root_id}
    if document["root"] == store.root or document["root_id"] != store.root_id:
        return document
    here = json.loads(moved(json.dumps(document), document["root"], store.root)) | {"root": store.root}
    for key, file in document.get("attached", {}).items():
        here["attached"][key] = file | {"reference": here["attached"][key]["reference"]}
    return here


def _record(context: Any, store: Store) -> Run:
    run = Run(**_document(text_of(context, _RECORD), store))
    if run.started:
        return run
    # Version 1 left these to ML Metadata's own entries.
    run.started, run.finished = (
        _moment(datetime.datetime.fromtimestamp(milliseconds / 1000, datetime.timezone.utc))
        for milliseconds in (context.create_time_since_epoch, context.last_update_time_since_epoch)
    )
    run.device, run.seed = run.training.get("device", ""), run.config.get("train", {}).get("seed", 0)
    run.steps = [{"why": "", "notes": [], **step} for step in run.steps]
    executions = {execution.id: execution for execution in store.client.get_executions_by_context(context.id)}
    for execution_id, is_output, key, artifact in channels(store, list(executions)):
        old_root, _, step, *_ = artifact.uri.rsplit("/", 4)
        if not is_output:
            edge = [step, run.steps[min(sorted(executions).index(execution_id), len(run.steps) - 1)]["name"]]
            run.edges += [edge] if edge not in run.edges and edge[0] != edge[1] else []
            continue
        artifact.uri = run.root + artifact.uri.removeprefix(old_root)
        note_output(run, step, key, artifact)
        if key == "examples":
            hashed = text_of(executions[execution_id], "input_files") or text_of(artifact, "input_files")
            run.inputs = json.loads(hashed)
    return run


def stored_runs(store: Store) -> list[Run]:
    contexts = store.client.get_contexts_by_type(CONTEXT)
    return [_record(context, store) for context in contexts if _RECORD in context.custom_properties]


def stored_run(run_id: str, store: Store) -> Run | None:
    """The record as it was last saved: a killed run's still says `running`."""
    context = store.client.get_context_by_type_and_name(CONTEXT, run_id)
    return _record(context, store) if context and _RECORD in context.custom_properties else None


def was_killed(run: Run | Summary, store: Store) -> bool:
    if run.status != "running" or run.root_id != store.root_id:
        return False
    # The run may have ended between the reading of its record and now.
    return not liveness.is_alive(store.path(run.name, "runs", run.run_id)) and (
        (again := stored_run(run.run_id, store)) is not None and again.status == "running"
    )


def load_run(run_id: str, store: Store) -> Run:
    run = stored_run(run_id, store)
    assert run, f"{run_id} has a summary and no record"
    if was_killed(run, store):
        run.status = "interrupted"
    return run


def stored_summaries(store: Store) -> list[Summary]:
    if not store.exists:
        return []
    if store.client.get_contexts_by_type(ROOT_CONTEXT):
        contexts = store.client.get_contexts_by_type(_SUMMARY)
        found = [Summary(**_document(text_of(context, _SUMMARY), store)) for context in contexts]
    else:
        found = [Summary.of(run) for run in stored_runs(store)]
    return sorted(found, key=lambda run: run.started)


def summaries(store: Store) -> list[Summary]:
    """Every run, the oldest first."""
    found = stored_summaries(store)
    for run in found:
        if was_killed(run, store):
            run.status = "interrupted"
    return found


def no_run(store: Store) -> ConfigError:
    return ConfigError(f"{store.root} holds no run. Run `rowmill run` first, or give its folder with --root.")


def find_run(given: str, store: Store, fits: Callable[[Summary], object] = bool) -> Run:
    """The run with this id or prefix. `latest` is the last one that `fits`, if any does."""
    if not (runs := stored_summaries(store)):
        raise no_run(store)
    if given == "latest":
        return load_run(next(filter(fits, reversed(runs)), runs[-1]).run_id, store)
    found = [run for run in runs if run.run_id == given] or [run for run in runs if run.run_id.startswith(given)]
    if len(found) != 1:
        problem = f"{len(found)} runs start" if found else "No run starts"
        known = listing((run.run_id for run in reversed(found or runs)), 4)
        raise ConfigError(f"{problem} with {given!r}. Give `latest` or one of {known}.")
    return load_run(found[0].run_id, store)


def find_model_run(
    given: "str | Run", root: str | os.PathLike[str] | None = None, metadata: Mapping[str, Any] | None = None
) -> Run:
    """The run with this id or prefix, which must have made a model. `latest` is the last that did, reproductions aside.

    If `gc` has freed the model, the run's `model` path is that of the pushed copy.
    """
    if not isinstance(run := given, Run):
        run = find_run(run, Store(root, metadata), lambda one: "model" in one.hashes and not one.reproduction_of)
    if "model" not in run.paths:
        raise ConfigError(f"Run {run.run_id} made no model: its status is {run.status}. Run the whole graph first.")
    if run.status == "rejected":
        events.warn(f"The model of run {run.run_id} was not blessed. {' '.join(run.reasons)}")
    if run.freed and "pushed" in run.paths and not files.exists(os.path.join(run.paths["model"], "saved_model.pb")):
        return dataclasses.replace(run, paths=run.paths | {"model": run.paths["pushed"]})
    return run


def weights_of(run: Run) -> str:
    """The path of the run's weights.csv, which exists."""
    if "weights" not in run.paths:
        raise ConfigError(f"Run {run.run_id} stopped before WeightsExporter. Run it again without --until.")
    if not files.exists(run.paths["weights"]):
        raise DataError(f"{run.paths['weights']} is gone. `rowmill reproduce {run.run_id}` makes it again.")
    return run.paths["weights"]


def read_weights(run: "str | os.PathLike[str] | Run" = "latest", root: str | os.PathLike[str] | None = None) -> Any:
    """A run's weights.csv, or the one at a path, as a DataFrame of `layer`, `weight`, `index` and float32 `value`."""
    import pandas

    if isinstance(run, Run) or not files.exists(os.fspath(run)):
        path = weights_of(find_model_run(run if isinstance(run, Run) else os.fspath(run), root))
    else:
        path = os.fspath(run) if files.is_file(os.fspath(run)) else os.path.join(run, "weights.csv")
    with files.reader(path) as file:
        frame = pandas.read_csv(file, dtype=str, keep_default_na=False)
    names = {column: frame[column].str.removeprefix("'") for column in ("layer", "weight")}
    return frame.assign(**names, value=frame["value"].astype("float64").astype("float32"))
