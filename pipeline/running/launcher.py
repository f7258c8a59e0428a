"""Launches one node through TFX's launcher, with a cache that can be trusted.

TFX keys its cache on paths and Beam arguments, and accepts any folder that exists. Here a step is keyed on the content
of its inputs, the config that it reads and the code, and a hit counts only if its files still match their manifest.
"""

import functools
import itertools
import json
import os
from typing import Any

from tfx.utils import import_utils

from ...components.executors import properties
from ...components.executors.base import StepExecutor
from ...components.executors.span_cache import using_span_cache
from ...components.storage import files
from ...components.system import events
from ...components.system.errors import StepError
from ...components.system.private.tfx_parts import Launcher
from ..config.steps import STEPS
from ..store.baselines import ADDED, REPRODUCTION
from ..store.executions import WHY_NOT_CACHED, executions_of, has_succeeded, step_of
from ..store.outputs import INPUT_FILES
from ..store.pushed_runs import pushed_record
from ..store.root import string_property
from . import cache_keys, checkpoints, extension, foreign_executors, reuse
from .context import RunContext
from .parameters import complete_parameters
from .recovery import FOLDERS
from .span_cache import StoreSpanCache


def launch_node(compiled: Any, step: str, context: RunContext) -> Any:
    """Runs one node of the `compiled` pipeline, and returns its execution, or None if a `tfx.dsl.Cond` has skipped it.

    A node that has already succeeded in this run does not run again, and one that has failed starts from empty folders.
    """
    execution = _last_execution(step, context)
    if execution and has_succeeded(execution):
        return execution
    launcher = _CachingLauncher(compiled, step, context)
    with using_span_cache(launcher.span_cache):
        launcher.launch()
    for folder in launcher.scratch_folders:
        files.remove(folder)
    if launcher.checkpoint_folder:
        checkpoints.clear(launcher.checkpoint_folder)
    execution = _last_execution(step, context)
    if not execution:
        return None
    reuse.record_spans(launcher.span_cache.used_ids, execution, context.store)
    if not has_succeeded(execution):  # TFX returns normally then.
        log = context.run.paths["log"]
        raise StepError(f"The step {step} did not run: its inputs could not be resolved. {log} says why.")
    return execution


def _last_execution(step: str, context: RunContext) -> Any:
    for execution in reversed(executions_of(context.run.run_id, context.store)):
        if step_of(execution, context.store) == step:
            return execution
    return None


class _CachingLauncher(Launcher):
    """TFX calls `before` once the inputs are resolved, and then `around` unless `before` returned cached outputs."""

    def __init__(self, compiled: Any, step: str, context: RunContext) -> None:
        super().__init__(compiled, step, context.store.connection_config())
        self._step = step
        self._context = context
        self._run = context.run
        self._store = context.store
        self.scratch_folders: list[str] = []  # TFX's own, to be removed after the launch.
        self.checkpoint_folder = ""
        self.span_cache = StoreSpanCache(self, step, context)

    @functools.cached_property
    def _executor(self) -> Any:
        spec = getattr(self.spec, "python_executor_spec", self.spec)  # That of a Beam component wraps a plain one.
        return import_utils.import_class_by_path(spec.class_path)

    def before(self, info: Any, execution: Any) -> reuse.StoredChannels | None:
        """The outputs to reuse. Without any, it prepares the folders for the executor and returns None."""
        self.scratch_folders = [os.path.dirname(info.execution_output_uri), info.stateful_working_dir]
        examples_id = self._run.reproduction.get("examples_artifact_id")
        if self._step == "ExampleGen" and examples_id:
            outputs = {"examples": self._store.artifacts([examples_id])}
            reuse.show_notes(outputs)
            return outputs

        key = self._key(info)
        self.span_cache.versions = key.versions
        self.join_context(cache_keys.KEY_CONTEXT, key.sha256)
        if self._step == "ExampleGen":  # Making its key has listed and hashed the data's files.
            self._context.known_hashes.save()
            execution.custom_properties[INPUT_FILES].string_value = info.exec_properties[INPUT_FILES]
        cached = reuse.look_up_and_claim(key, self._run, self._store)
        change = ""
        if not self._run.reproduction:
            change = cache_keys.describe_change(key, self._step, info.exec_properties, self._run, self._store)
            cache_keys.save_as_last(key, self._step, info.exec_properties, self._run, self._store)
        if cached.execution:
            self.span_cache.used_ids = reuse.span_ids(cached.execution, self._store)
            reuse.show_notes(cached.outputs)
            return cached.outputs

        self._empty_output_folders(info, execution)
        execution.custom_properties[WHY_NOT_CACHED].string_value = cached.why_missed or change
        execution.last_known_state = execution.RUNNING
        self._store.client.put_executions([execution])
        if getattr(self._executor, "RESUMES", False):
            self.checkpoint_folder = checkpoints.claim(key.sha256, self._run, self._store)
            info.exec_properties[properties.CHECKPOINTS] = self.checkpoint_folder
        if self._step == "Pusher":  # After the key is made: another run of the same model pushes nothing.
            info.exec_properties[properties.PUSHED_RECORD] = json.dumps(pushed_record(self._run))
        return None

    def around(self, info: Any, execute: Any) -> Any:
        """Runs the executor, and marks its outputs with the run's id and with what it said."""
        is_built_in = issubclass(self._executor, StepExecutor)
        with events.gathered_notes() as notes:
            if is_built_in:
                result = execute(info)
            else:
                with foreign_executors.reporting_failure(self._step, self._executor):
                    result = foreign_executors.execute_with_plain_paths(execute, info, self._store.root)
        for key in set(info.output_dict) - set(result.output_artifacts):  # An executor may list only those it changed.
            result.output_artifacts[key].artifacts.extend(artifact.mlmd_artifact for artifact in info.output_dict[key])
        artifacts = []
        for key in sorted(result.output_artifacts):
            artifacts += result.output_artifacts[key].artifacts
        for artifact in artifacts:
            if not is_built_in:
                extension.add_manifest(artifact)
            self._mark_origin(artifact)
        if artifacts:
            reuse.store_notes(notes, artifacts[0])
        return result

    def _key(self, info: Any) -> cache_keys.CacheKey:
        inputs = {key: [artifact.mlmd_artifact for artifact in channel] for key, channel in info.input_dict.items()}
        if not issubclass(self._executor, StepExecutor):
            identity = extension.identify(self._executor, info.exec_properties)
            waits_for = info.pipeline_node.upstream_nodes
            return cache_keys.foreign_key(self._executor, inputs, info.output_dict, identity, waits_for, self._run)
        complete_parameters(self._step, info.exec_properties, self._context)
        if self._run.withheld or self._run.dormant or self._run.kept_names:
            self._context.save()  # A pod that is retried after its step succeeded does not come here again.
        return cache_keys.built_in_key(self._executor, inputs, info.output_dict, info.exec_properties)

    def _empty_output_folders(self, info: Any, execution: Any) -> None:
        """Clears the outputs' folders, and lists them on the `execution` so that they can be removed if it dies."""
        outputs = itertools.chain.from_iterable(info.output_dict.values())
        folders = [artifact.uri for artifact in outputs if self._store.holds(artifact.uri)]
        is_first_attempt = not string_property(execution, FOLDERS)
        for folder in folders:
            if is_first_attempt:  # Otherwise its files are an earlier attempt's, and may go.
                reuse.set_aside(folder, self._run)
            files.remove(folder)
        relative = [folder.removeprefix(self._store.root + "/") for folder in (*folders, *self.scratch_folders)]
        execution.custom_properties[FOLDERS].string_value = json.dumps(relative)

    def _mark_origin(self, artifact: Any) -> None:
        artifact.custom_properties["run_id"].string_value = self._run.run_id
        if self._step not in STEPS:
            artifact.custom_properties[ADDED].int_value = 1
        if self._run.reproduction:
            artifact.custom_properties[REPRODUCTION].int_value = 1
            # A gate must not keep a reproduction from comparing its hashes. Its findings stay in its files.
            artifact.custom_properties.pop(properties.GATE_FAILURES, None)
