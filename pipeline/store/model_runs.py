"""Finds a run in order to use its model or its weights, and says if the gates have not passed them."""

import dataclasses
import os
from collections.abc import Sequence

from ...components.formats.pushed import SAVED_MODEL_FILE, PushedVersion, list_versions
from ...components.storage import files
from ...components.system import events
from ...components.system.errors import ConfigError, DataError
from ..config.metadata import MetadataOptions
from ..config.references import KEYWORDS, LATEST, is_path, split_reference
from . import crashes
from .lookup import find_run, refuse_folder_that_is_tag
from .pushed_runs import holds_model, run_in_folder
from .pushes import ServingHistory
from .record import Run, RunSummary
from .root import Store
from .runs import list_runs, load_run
from .serving import destination_of, serving_history_for_display

_UNFINISHED = {"failed": "failed", "interrupted": "was interrupted", "running": "is still going"}  # By status.


def is_model_folder(reference: "str | os.PathLike[str] | Run") -> bool:
    """Whether `find_model_run` takes this for a folder. `serving` is a RUN, although a folder may have that name."""
    if isinstance(reference, str):
        return is_path(reference, holds_model, reserved=KEYWORDS)
    return not isinstance(reference, Run)


def find_model_run(
    reference: "str | os.PathLike[str] | Run",
    root: str | os.PathLike[str] | None = None,
    metadata: MetadataOptions | None = None,
) -> Run:
    """The run that a RUN or a pushed folder stands for, which must have made a model. A folder's has no `root`.

    `latest` is refused unless the last run succeeded. A run that is given by its id is not, but gets a warning.
    If `gc` has freed the model, the run's `model` path is that of a pushed copy.
    """
    wanted = None
    if isinstance(reference, Run):
        run = reference
    elif not isinstance(reference, str):
        return run_in_folder(os.fspath(reference))
    elif is_model_folder(reference):
        refuse_folder_that_is_tag(reference, lambda: Store(root, metadata))
        return run_in_folder(reference)
    else:
        store = Store(root, metadata)
        name, wanted = split_reference(reference)
        if wanted == LATEST:
            run = _latest_with_model(name, store)
        else:
            run = find_run(reference, store)
    if "model" not in run.paths:
        raise ConfigError(f"Run {run.run_id} made no model: its status is {run.status}. Run the whole graph first.")
    if wanted != "serving":  # Whoever promoted the serving model has been warned.
        warn_unless_blessed(run)
    if run.freed and not files.exists(os.path.join(run.paths["model"], SAVED_MODEL_FILE)):
        model_path = _pushed_copy(run) or run.paths["model"]
        return dataclasses.replace(run, paths=run.paths | {"model": model_path})
    return run


def warn_unless_blessed(run: Run) -> None:
    """Tells the user if the run did not end, was rejected, or stopped before the Evaluator."""
    if run.status in _UNFINISHED:
        events.warn(f"Run {run.run_id} {_UNFINISHED[run.status]}, so its model may not have been checked.")
    if run.status == "rejected":
        events.warn(f"The model of run {run.run_id} was not blessed. {' '.join(run.reasons)}")
    if run.status == "succeeded" and not run.evaluation:
        events.note(f"Run {run.run_id} stopped before the Evaluator, so no gate has checked its model.")


def weights_path(run: Run, summaries: Sequence[RunSummary] = ()) -> str:
    """The path of the run's weights.csv. Raises `RowmillError` if it was never written or is gone.

    If it was freed, the same bytes are taken from a pushed version, or from one of `summaries`, such as a reproduction.
    """
    if "weights" not in run.paths and not run.root:
        raise ConfigError(f"{run.paths['model']} holds no weights. Give the RUN that it came from.")
    if "weights" not in run.paths:
        raise ConfigError(f"Run {run.run_id} stopped before WeightsExporter. Run it again without --until.")
    copies = [other.paths for other in summaries if other.hashes.get("weights") == run.hashes.get("weights", "")]
    for paths in (run.paths, *copies):
        if "weights" in paths and files.exists(paths["weights"]):
            return paths["weights"]
    for version in _versions_of(run):
        if version.weights_file and files.sha256(version.weights_file) == run.hashes["weights"]:
            return version.weights_file
    raise DataError(f"{run.paths['weights']} is gone. `rowmill reproduce {run.run_id}` makes it again.")


def _versions_of(run: Run) -> list[PushedVersion]:
    """The versions with the run's model. They are found by hash, as a deleted version's number may be used again."""
    if "model" not in run.outputs:
        return []
    destination = destination_of(run)
    if "pushed" in run.paths:
        destination = os.path.dirname(run.paths["pushed"])
    return [version for version in list_versions(destination) if version.model == run.outputs["model"]["content_hash"]]


def _pushed_copy(run: Run) -> str | None:
    """A folder with the run's SavedModel."""
    for version in _versions_of(run):
        if version.is_whole():
            return version.folder
    if "pushed" in run.paths:
        return run.paths.get("pushed_model")
    return None


def _latest_with_model(name: str, store: Store) -> Run:
    """The last run of `name`, or of any name if that is empty. It must have succeeded or be serving.

    Reproductions do not count, nor do runs that are still going or that were asked to stop before they had a model.
    """
    summaries = list_runs(store)
    named = [run for run in summaries if not run.reproduction_of and name in ("", run.name)]
    candidates = [run for run in named if "model" in run.hashes or run.status != "succeeded"]
    if not candidates:
        return find_run(f"{name}:latest", store, summaries=summaries)
    ended = [run for run in candidates if run.status != "running"]
    run = load_run((ended or candidates)[-1].run_id, store)
    history = serving_history_for_display(run.name, store, summaries)
    is_serving = any(version["serving"] for version in history.versions_of_run(run))
    if not is_serving and (run.status != "succeeded" or history.why_set_aside(run)):
        is_only_name = all(other.name == run.name for other in summaries)
        raise _unusable_latest_error(run, history, is_only_name)
    if run.run_id != candidates[-1].run_id:
        events.warn(f"The later run {candidates[-1].run_id} is still going, so `latest` is run {run.run_id}.")
    return run


def _unusable_latest_error(run: Run, history: ServingHistory, is_only_name: bool) -> ConfigError:
    outcomes = _UNFINISHED | {"rejected": "was refused", "succeeded": history.why_set_aside(run)}
    outcome = outcomes[run.status]
    if run.signal not in ("", crashes.UNKNOWN):
        outcome = f"died of {run.signal}"
    role = "serving"
    if not is_only_name:
        role = f"{run.name}:serving"
    if history.serving:
        choices = f"`{role}` for the model that is serving"
    else:
        choices = f"`{role}` once a model is pushed"
    if "model" in run.paths:
        choices += f", or {run.run_id} to use this run's model all the same"
    else:
        outcome += ", and has no model"
        choices += ", or the id of an earlier run from `rowmill runs`"
    return ConfigError(f"The latest run, {run.run_id}, {outcome}. In place of `latest`, give {choices}.")
