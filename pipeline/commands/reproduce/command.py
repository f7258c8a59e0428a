"""`rowmill reproduce`: runs a run again from its record alone, and compares the hashes of what comes out."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence

from typing_extensions import TypedDict

from ....components.formats import upgrade
from ....components.formats.evaluation import Metrics
from ....components.formats.examples import InputFile
from ....components.formats.weights import weights_file
from ....components.storage.scratch import temporary_folder
from ....components.system.errors import ConfigError, DataError, GateError
from ...config.checking import with_overrides
from ...config.dotted_keys import Changes, differences
from ...config.loading import load_config
from ...config.recorded import config_from_record
from ...config.sections import Config
from ...config.steps import START_FROM, STEPS
from ...report.writing import save_run_report
from ...running import attachments
from ...running.start import start_run
from ...store import provenance, runs
from ...store.lookup import find_run
from ...store.record import Reproduction, Run, StepRecord
from ...store.root import Store
from ..diff import WeightsChange, machine_differences, weights_distance
from ..run import run_nodes
from .moved_data import config_for_files, config_for_window, find_sources, has_records
from .moved_tables import config_for_database, config_for_tables


class ReproductionResult(TypedDict):
    """What `rowmill reproduce --json` prints. Each pair of `Changes` has the original's value first."""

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
    reference: str,
    store: Store,
    data: str | None = None,
    from_records: bool = False,
    overrides: Sequence[str] = (),
    verbose: bool = False,
) -> ReproductionResult:
    """Repeats the RUN `reference` without the cache and without a push, with any `overrides` as `--set` takes them.

    `data` is where the data may lie now. With `from_records` it starts from the stored TFRecords instead.
    Raises `GateError` if something that the run read is no longer to be had.
    """
    original = find_run(reference, store, fits=lambda run: run.hashes and not run.reproduction_of)
    if original.reproduction:
        original = runs.load_run(original.reproduction["of"], store)
    last_step = _last_step(original)
    recorded = recorded_config(original)
    wanted = with_settings(recorded, overrides)
    changes = differences(recorded.model_dump(mode="json"), wanted.model_dump(mode="json"))
    config = wanted
    if changes.pop("data.path", None):  # It means the same as --data.
        data = wanted.data.path
        config = with_overrides(wanted, {"data.path": recorded.data.path})
    if data and from_records:
        raise ConfigError("--from-records reads no data. Give it or --data, and not both.")
    hash_names = _hashes_to_compare(original, from_records)

    reproduction = Reproduction(of=original.run_id)
    with temporary_folder() as scratch:
        sources = original.inputs
        if from_records:
            reproduction["examples_artifact_id"] = _stored_examples(original, store)
        else:
            config, sources = _locate_data(config, original, store, data, scratch)
        attached = {key: file for key, file in original.attached.items() if key not in changes or key == START_FROM}
        if START_FROM in attached:  # Setting it only says where the same weights lie now.
            weights = _starting_weights(original, config.train.start_from, store)
            attached[START_FROM] = attached[START_FROM] | {"reference": weights}
            changes.pop(START_FROM, None)
        # The record gets the config as it was asked for, and the steps the one that finds the files.
        context = start_run(wanted, store, None, attached, cache=False, reproduction=reproduction, git=original.git)
        run = context.run
        config = attachments.with_recorded_files(config, run, scratch)
        with _naming_release(original):
            run_nodes(dataclasses.replace(context, config=config), last_step, verbose)

    if run.inputs and len(run.inputs) == len(sources):  # The steps may have read them through temporary links.
        run.inputs = [file | {"path": source["path"]} for file, source in zip(run.inputs, sources, strict=True)]
    hashes: Changes = {name: [original.hashes[name], run.hashes.get(name)] for name in hash_names}
    run.reproduction["identical"] = all(old == new for old, new in hashes.values())
    context.save()
    save_run_report(run, store)
    changed_settings = {key: values for key, values in changes.items() if not key.startswith("beam.")}
    return {
        "run_id": run.run_id,
        "original_run_id": original.run_id,
        "identical": run.reproduction["identical"],
        "from_records": from_records,
        "hashes": hashes,
        "added_hashes": _added_hashes(original, run),
        "differences": machine_differences(original, run) | changed_settings,
        "weights": weights_distance(original, run),
        "advice": _advice(original, run),
        "metrics": run.metrics,
        "steps": run.steps,
        "paths": run.paths,
    }


def recorded_config(run: Run) -> Config:
    """The run's config, with the values that it had of any defaults that have changed since."""
    implied = {}
    if upgrade.commit_of(run.environment, run.resolved_config):
        implied = upgrade.implied_settings(run.resolved_config, run.training.get("task"))
    if run.setting("train.epochs") == "endless" and run.training:
        implied["train.stop_after_epochs"] = run.training["epochs"]
    return config_from_record(run.name, run.config, run.resolved_config, implied)


def with_settings(recorded: Config, overrides: Sequence[str]) -> Config:
    """The recorded config with `overrides`. If they ask for another model than the default, its effort lapses."""
    config = load_config(recorded.stated, overrides)
    if config.train.effort == recorded.train.effort and (config.model.kind != "ensemble" or config.train.function):
        return load_config(recorded.stated, [*overrides, "train.effort=null"])
    return config


def _last_step(run: Run) -> str:
    """The last step that the run finished, other than the Pusher."""
    steps = [step["name"] for step in run.steps if step["name"] != "Pusher"]
    if not steps:
        raise ConfigError(f"Run {run.run_id} finished no step, so there is nothing to reproduce. Choose another.")
    return steps[-1]


def _hashes_to_compare(run: Run, from_records: bool) -> list[str]:
    """The keys of `run.hashes` whose artifacts the reproduction makes again."""
    remade = ["transform", "blocks", "weights"]
    if not from_records:
        remade.insert(0, "examples")
    names = [name for name in remade if name in run.hashes]
    if not names:
        raise ConfigError(f"Run {run.run_id} ended before Transform, so --from-records leaves nothing to compare.")
    return names


def _locate_data(
    config: Config, run: Run, store: Store, data: str | None, scratch: str
) -> tuple[Config, list[InputFile]]:
    """A config that reads exactly the run's data, and the run's `inputs` with the paths at which they are now."""
    if config.data.query and config.data.database:
        return config_for_database(config, run, data, scratch), run.inputs
    sources = find_sources(run, store, data)
    if config.data.query:
        config = config_for_tables(config, run, sources, scratch)
    stage = os.path.join(scratch, "data")
    if run.spans:
        return config_for_window(config, run, sources, data, stage), sources
    if config.data.query:
        return config, sources
    return config_for_files(config, run, sources, data, stage), sources


def _added_hashes(original: Run, run: Run) -> Changes:
    hashes = {}
    for key, output in run.outputs.items():
        if output["step"] not in STEPS and key in original.outputs:
            hashes[key] = [original.outputs[key]["content_hash"], output["content_hash"]]
    return hashes


def _stored_examples(run: Run, store: Store) -> int:
    """The id of the run's Examples artifact, whose files must be intact."""
    if not has_records(run, store):
        raise GateError(
            f"The TFRecords of run {run.run_id}, in {run.outputs['examples']['uri']}, were freed or changed. "
            "Leave out --from-records, to start from the data."
        )
    return run.outputs["examples"]["artifact_id"]


def _starting_weights(run: Run, given: str | None, store: Store) -> str:
    """A path of the weights that the run started from: the `given` one, or else any run's with the same bytes."""
    recorded = run.attached[START_FROM]
    paths = [given or recorded["reference"]]
    for other in runs.stored_summaries(store):
        if other.hashes.get("weights") == recorded["sha256"]:
            paths.append(other.paths["weights"])
            if "pushed" in other.paths:
                paths.append(weights_file(other.paths["pushed"]))
    for path in paths:
        if attachments.is_unchanged(START_FROM, recorded, path):
            return path
    raise GateError(
        f"{paths[0]}, which run {run.run_id} started from, has changed or is gone, or a file beside it has. "
        f"Reproduce the run that made it, or give a copy with --set {START_FROM}=PATH."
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
    """Adds the original's release to a `DataError`, as this release may refuse data that that one took."""
    try:
        yield
    except DataError as error:
        release = other_release(original)
        if not release:
            raise
        remedy = f"The original was made by {release}: reproduce it there, or give the setting with --set."
        raise DataError(f"{error} {remedy}") from None


def _advice(original: Run, run: Run) -> str:
    """The known reasons why the reproduction cannot be identical, or ""."""
    if run.reproduction["identical"]:
        return ""
    advice = []
    release = other_release(original)
    if release:
        advice.append(f"The original was made by {release}, and only that release can match it. Reproduce it there.")
    if "GPU" in original.device and not original.setting("train.deterministic"):
        advice.append(
            "The original was trained on a GPU without train.deterministic, so its last bits cannot be repeated."
        )
    return " ".join(advice)
