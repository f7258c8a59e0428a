"""`rowmill reproduce`: runs a run again from its record alone, and compares the hashes of what comes out."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from typing_extensions import TypedDict

from ....components.formats import upgrade
from ....components.formats.evaluation import Metrics
from ....components.storage.scratch import temporary_folder
from ....components.system.errors import ConfigError, DataError, GateError
from ...config.checking import check_config
from ...config.dotted_keys import Changes, Settings, differences, value_at, with_values
from ...config.loading import load_config
from ...config.sections import Config
from ...config.steps import START_FROM, STEPS
from ...report.writing import save_run_report
from ...running import attachments, lifecycle, provenance
from ...store import runs
from ...store.record import Reproduction, Run, StepRecord
from ...store.root import Store
from ..diff import WeightsChange, machine_differences, weights_distance
from ..run import run_nodes
from .moved_data import find_sources, has_records, reading, reading_window
from .moved_tables import reading_query


class ReproductionResult(TypedDict):
    run_id: str
    original_run_id: str
    identical: bool
    from_records: bool
    hashes: Changes
    added_hashes: Changes  # Of the outputs of the user's own steps, which do not bear on `identical`.
    differences: Changes
    weights: WeightsChange | None
    advice: str
    metrics: dict[str, Metrics]
    steps: list[StepRecord]
    paths: dict[str, str]


def reproduce_run(
    given: str,
    store: Store,
    data: str | None = None,
    from_records: bool = False,
    overrides: Sequence[str] = (),
    verbose: bool = False,
) -> ReproductionResult:
    """Raises `GateError` if something that the run read is no longer to be had."""
    original = runs.find_run(given, store, lambda run: run.hashes and not run.reproduction_of)
    if original.reproduction:
        original = runs.load_run(original.reproduction["of"], store)
    if not (steps := [step["name"] for step in original.steps if step["name"] != "Pusher"]):
        raise ConfigError(f"Run {original.run_id} finished no step, so there is nothing to reproduce. Choose another.")
    recorded = recorded_config(original).stated
    wanted = load_config(recorded, overrides)
    changed = differences(check_config(recorded).model_dump(mode="json"), wanted.model_dump(mode="json"))
    document = wanted.stated
    if changed.pop("data.path", None):
        data, document = wanted.data.path, with_values(document, {"data.path": recorded.get("data", {}).get("path")})
    if data and from_records:
        raise ConfigError("--from-records reads no data. Give it or --data, and not both.")
    remade = ("transform", "blocks", "weights") if from_records else ("examples", "transform", "blocks", "weights")
    if not (compared := [key for key in remade if key in original.hashes]):
        raise ConfigError(f"Run {original.run_id} ended before Transform, so --from-records leaves nothing to compare.")
    reproduction: Reproduction = {"of": original.run_id}
    with temporary_folder() as scratch:
        if from_records:
            reproduction["examples_artifact_id"], sources = _stored_examples(original, store), original.inputs
        elif wanted.data.query:
            document, sources = reading_query(document, original, store, data, scratch)
        else:
            sources = find_sources(original, store, data)
            read = reading_window if original.spans else reading
            document = read(document, original, sources, data, os.path.join(scratch, "data"))
        attached = {key: file for key, file in original.attached.items() if key not in changed or key == START_FROM}
        if START_FROM in attached:
            weights = _starting_weights(original, value_at(document, START_FROM), store)
            attached[START_FROM] = attached[START_FROM] | {"reference": weights}
            changed.pop(START_FROM, None)
        run = lifecycle.new_run(wanted, store, None, attached, cache=False, reproduction=reproduction, git=original.git)
        location = {f"metadata.{key}": value for key, value in store.metadata.items()}
        config = attachments.with_recorded_files(check_config(with_values(document, location)), run, scratch)
        with _naming_release(original):
            run_nodes(config, run, store, steps[-1], verbose)
    if run.inputs and len(run.inputs) == len(sources):
        run.inputs = [file | {"path": source["path"]} for file, source in zip(run.inputs, sources, strict=True)]
    hashes: Changes = {key: [original.hashes[key], run.hashes.get(key)] for key in compared}
    run.reproduction["identical"] = all(old == new for old, new in hashes.values())
    runs.save_run(run, store)
    save_run_report(run, store)
    added = [key for key, one in run.outputs.items() if one["step"] not in STEPS and key in original.outputs]
    settings = {key: pair for key, pair in changed.items() if not key.startswith("beam.")}
    return {
        "run_id": run.run_id,
        "original_run_id": original.run_id,
        "identical": run.reproduction["identical"],
        "from_records": from_records,
        "hashes": hashes,
        "added_hashes": {key: [one.outputs[key]["content_hash"] for one in (original, run)] for key in added},
        "differences": machine_differences(original, run) | settings,
        "weights": weights_distance(original, run),
        "advice": _advice(original, run),
        "metrics": run.metrics,
        "steps": run.steps,
        "paths": run.paths,
    }


def recorded_config(run: Run) -> Config:
    """The run's config, with the values that it had of any defaults that have changed since."""
    document = {**upgrade.without_retired_keys(run.config), "name": run.name}
    document.pop("metadata", None)
    resolved = upgrade.without_retired_keys(run.resolved_config)
    values: Settings = {}
    for section, today in check_config(document).model_dump(mode="json").items():
        if not isinstance(today, dict) or section in ("metadata", "kubeflow"):
            continue
        for key, value in resolved.get(section, {}).items():
            if key in today and today[key] != value:
                values[f"{section}.{key}"] = value
    if upgrade.commit_of(run.environment, run.resolved_config):
        values |= upgrade.implied_settings(run.resolved_config, run.training.get("task"))
    if value_at(document, "train.epochs") == "endless" and run.training:
        values["train.stop_after_epochs"] = run.training["epochs"]
    return check_config(with_values(document, values))


def _stored_examples(run: Run, store: Store) -> int:
    if not has_records(run, store):
        raise GateError(
            f"The TFRecords of run {run.run_id}, in {run.outputs['examples']['uri']}, were freed or changed. "
            "Leave out --from-records, to start from the data."
        )
    return run.outputs["examples"]["artifact_id"]


def _starting_weights(run: Run, given: str, store: Store) -> str:
    recorded = run.attached[START_FROM]
    stored = [one.paths["weights"] for one in runs.list_runs(store) if one.hashes.get("weights") == recorded["sha256"]]
    for path in (given, *stored):
        if attachments.is_unchanged(START_FROM, recorded, path):
            return path
    raise GateError(
        f"{given}, which run {run.run_id} started from, has changed or is gone, or a file beside it has. Reproduce the "
        f"run that made it, or give a copy with --set {START_FROM}=PATH."
    )


def other_release(run: Run) -> str | None:
    """The name of the release that made the run, unless that is the installed one."""
    version = run.environment.get("rowmill")
    commit = upgrade.commit_of(run.environment, run.resolved_config)
    if commit:
        return f"Rowmill {version} at commit {commit}"
    if version and version != provenance.version("rowmill"):
        return f"Rowmill {version}"
    return None


@contextlib.contextmanager
def _naming_release(original: Run) -> Iterator[None]:
    """This release may refuse data that the original's took."""
    try:
        yield
    except DataError as error:
        release = other_release(original)
        if not release:
            raise
        remedy = f"The original was made by {release}: reproduce it there, or give the setting with --set."
        raise DataError(f"{error} {remedy}") from None


def _advice(original: Run, run: Run) -> str:
    if run.reproduction["identical"]:
        return ""
    advice = []
    release = other_release(original)
    if release:
        advice.append(f"The original was made by {release}, and only that release can match it. Reproduce it there.")
    if "GPU" in original.device and not value_at(original.config, "train.deterministic"):
        advice.append(
            "The original was trained on a GPU without train.deterministic, so its last bits cannot be repeated."
        )
    return " ".join(advice)
