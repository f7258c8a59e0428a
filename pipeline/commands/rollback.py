"""`rowmill rollback` and `rowmill promote`: push a run's model as the next version, so that TF Serving follows."""

import os
import shutil
from collections.abc import Iterator
from typing import Any, Literal

from typing_extensions import TypedDict

from ...components.executors import properties
from ...components.executors.manifests import Manifest
from ...components.formats.pushed import ManualPush, versions
from ...components.models.signatures import SERVED
from ...components.pusher.step import copy_model, model_files, push_again
from ...components.system import events, files, outputs
from ...components.system.errors import ConfigError, DataError
from ..running import recovery
from ..store import baselines, runs, serving
from ..store.record import Run, now
from ..store.root import Store, text_of
from ..store.serving import History, Push, PushFields

Kind = Literal["rollback", "promotion"]
Root = str | os.PathLike[str] | None
_MOST_REASON = 1000


class Decided(TypedDict):
    serving: PushFields
    replaced: PushFields | None
    changed: bool  # False if that model was serving already.
    warnings: list[str]


def rollback(run: str | Run | None = None, root: Root = None, reason: str = "", name: str | None = None) -> Decided:
    """Serves the model of `run` again, by default the one that served before. Raises `RowmillError`."""
    return decide("rollback", run.run_id if isinstance(run, Run) else run, _store(run, root), reason, name)


def promote(run: str | Run, root: Root = None, reason: str = "", name: str | None = None) -> Decided:
    """Serves the model of `run`, even if a gate has refused it. Raises `RowmillError`."""
    return decide("promotion", run.run_id if isinstance(run, Run) else run, _store(run, root), reason, name)


def _store(run: str | Run | None, root: Root) -> Store:
    return Store(root or (run.root if isinstance(run, Run) else None))


def decide(
    kind: Kind, given: str | None, store: Store, reason: str, name: str | None, destination: str | None = None
) -> Decided:
    """`destination` is the serving folder, if it is not the one that the name last pushed to."""
    if len(reason) > _MOST_REASON:
        raise ConfigError(f"The reason has {len(reason):,} characters. Shorten it to {_MOST_REASON:,}.")
    reason = reason.encode(errors="backslashreplace").decode()  # An argument may be in any encoding.
    if not runs.stored_summaries(store):
        raise runs.no_run(store)
    if not store.root_id:
        raise ConfigError(
            f"{store.root} is not a root of this store. Give the root with --root, on a machine that can write to it."
        )
    recovery.prepare(store)
    with events.gathered_notes() as notes, files.temporary() as scratch:
        run, history = _chosen(kind, given, name, destination, store)
        outputs.check_folder(history.destination, "Give another folder with --set export.path=DIR.")
        serving.save_decisions(history.pushes, store)
        if history.doubt:
            events.warn(history.doubt)
        model, source = run.outputs["model"]["content_hash"], os.path.join(scratch, "model")
        _fetch(run, history, source, store)
        _keep_as_baseline(run, source, store)
        withdrawn = _withdrawn(kind, model, history)
        decision = ManualPush(kind=kind, run_id=run.run_id, time=now(), reason=reason, withdrawn=withdrawn)
        version, is_new = push_again(source, model, history.destination, decision, _exports_of(model, store))
        if is_new:
            push = Push.decided(version, run.name)
            serving.save_decisions([push], store)
        else:
            push = runs.serving_push(runs.history_of(run.name, store, history.destination))
    return {
        "serving": push.fields(is_serving=True),
        "replaced": history.serving.fields(is_serving=False) if is_new and history.serving else None,
        "changed": is_new,
        "warnings": [note.text for note in notes if note.warning],
    }


def _chosen(kind: Kind, given: str | None, name: str | None, folder: str | None, store: Store) -> tuple[Run, History]:
    if given is None:
        history = runs.history_of(runs.settled_name(name, store), store, folder)
        if not history.previous:
            since = f" before version {history.serving.number}" if history.serving else ""
            raise ConfigError(
                f"No other model of {history.name} is left that served from {history.destination}{since}. "
                "Name a run: `rowmill runs` lists them."
            )
        return runs.load_run(history.previous.run_id, store), history
    run = runs.find_run(runs.with_name(given, name), store, lambda run: not run.reproduction_of)
    if run.reproduction:
        raise ConfigError(f"Run {run.run_id} is a reproduction. Give its original, {run.reproduction['of']}.")
    if run.root_id != store.root_id:
        raise ConfigError(f"Run {run.run_id} belongs to another root. Give that with --root {run.root}.")
    if "model" not in run.outputs:
        remedy = " ".join(run.reasons) or "Give another run."
        raise ConfigError(f"Run {run.run_id} made no model: its status is {run.status}. {remedy}")
    history = runs.history_of(run.name, store, folder)
    if kind == "promotion" and not folder and not any(push.time > run.started for push in history.pushes):
        history = runs.history_of(run.name, store, serving.destination_of(run))  # Its config is the latest word.
    has_served = any(push.model == run.outputs["model"]["content_hash"] for push in history.pushes)
    if kind == "rollback" and not (has_served or (run.status == "succeeded" and run.evaluation.get("blessed"))):
        raise ConfigError(
            f"The model of run {run.run_id} has never served, and was not blessed. "
            f"`rowmill promote {run.run_id}` serves it all the same."
        )
    runs.warn_unless_blessed(run)
    return run, history


def _withdrawn(kind: Kind, model: str, history: History) -> list[str]:
    """The serving model; and for a rollback, all that came after the one that it goes back to."""
    standing = [push.model for push in history.standing()]
    if kind == "rollback" and model in standing:
        return standing[standing.index(model) + 1 :]
    return [history.serving.model] if history.serving and history.serving.model != model else []


def _copies(model: str, history: History, store: Store) -> Iterator[str]:
    """The folders that may hold the SavedModel. `gc` frees only the first kind."""
    yield from (os.path.join(artifact.uri, SERVED) for artifact in serving.model_artifacts(model, store))
    pushed = store.client.get_artifacts_by_type("PushedModel")
    yield from (artifact.uri for artifact in pushed if text_of(artifact, properties.SUBJECT) == model)
    for destination in {history.destination, *(push.destination for push in history.pushes if push.model == model)}:
        yield from (version.folder for version in versions(destination) if version.model == model)


def _served_hashes(artifact: Any) -> dict[str, str]:
    hashes = Manifest.parse(text_of(artifact, properties.MANIFEST)).hashes
    return {name.removeprefix(f"{SERVED}/"): one for name, one in hashes.items() if name.startswith(f"{SERVED}/")}


def _exports_of(model: str, store: Store) -> list[dict[str, str]]:
    return list(filter(None, map(_served_hashes, serving.model_artifacts(model, store))))


def _fetch(run: Run, history: History, target: str, store: Store) -> None:
    """Copies the run's SavedModel, from wherever it still has the bytes that a Trainer wrote."""
    model = run.outputs["model"]["content_hash"]
    written = _exports_of(model, store)
    for folder in _copies(model, history, store):
        copy_model(folder, target)
        if Manifest.of(target).hashes in written:
            return
        files.remove(target)
    raise DataError(
        f"The model of run {run.run_id} was {'freed' if run.freed else 'deleted or changed'}, and no whole copy is "
        f"left. `rowmill reproduce {run.run_id}` makes it again."
    )


def _keep_as_baseline(run: Run, source: str, store: Store) -> None:
    """The next run is compared with a Model artifact, so one that `gc` has freed gets its SavedModel back."""
    output = run.outputs["model"]
    if "weights" in run.paths and not files.exists(run.paths["weights"]):
        events.warn(
            f"The weights of run {run.run_id} are gone. If train.start_from needs them, "
            f"`rowmill reproduce {run.run_id}` makes them again."
        )
    if baselines.whole_copy(serving.model_artifacts(output["content_hash"], store), output["content_hash"]):
        return
    (artifact,) = store.artifacts([output["artifact_id"]])
    if artifact.state == artifact.DELETED and store.holds(artifact.uri):
        for name, path in model_files(source).items():
            if not files.exists(target := os.path.join(artifact.uri, SERVED, name)):  # `gc` leaves what was edited.
                with files.reader(path) as old, files.atomic_writer(target) as new:
                    shutil.copyfileobj(old, new)
        artifact.custom_properties[properties.MANIFEST].string_value = Manifest.of(artifact.uri).text()
        if _served_hashes(artifact) == Manifest.of(source).hashes:
            artifact.state = artifact.LIVE
            store.client.put_artifacts([artifact])
            return
    events.warn(f"Files in {artifact.uri} were deleted or changed, so the next run cannot be compared with this model.")
