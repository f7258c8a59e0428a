"""Launches one node through TFX's launcher, with a cache that can be trusted.

TFX keys its cache on paths and Beam arguments, and accepts any folder that exists. Here a step is keyed on the content
of its inputs, the config that it reads and the code, and a hit counts only if its files still match their manifest.
"""

import dataclasses
import functools
import json
import os
from typing import Any

from tfx.utils import import_utils

from ...components.executors import properties
from ...components.executors.base import Channels, StepExecutor
from ...components.executors.manifests import fingerprint
from ...components.executors.span_cache import using_span_cache
from ...components.storage import files
from ...components.system import events
from ...components.system.errors import StepError
from ...components.system.private.tfx_parts import Launcher
from ..config.steps import STEPS
from ..store import runs
from ..store.baselines import ADDED, REPRODUCTION
from ..store.outputs import INPUT_FILES
from ..store.record import Run
from ..store.root import Store, step_of, string_property
from . import cache_keys, checkpoints, extension, reuse
from .recovery import FOLDERS
from .span_cache import StoreShelf

WHY, _NOTES = "rowmill_why", "notes"  # On an execution, and on its first output.
_KEY_CONTEXT = "rowmill_step_key"


def launch_node(compiled: Any, step: str, run: Run, store: Store) -> Any:
    """Runs one node, and returns its execution, or None if a `tfx.dsl.Cond` has skipped it.

    A node that has already succeeded in this run does not run again, and one that has failed starts from empty folders.
    """
    execution = _execution(step, run, store)
    if not (execution and _has_succeeded(execution)):
        launcher = _CachingLauncher(compiled, step, run, store)
        with using_span_cache(launcher.shelf):
            launcher.launch()
        for folder in launcher.leftovers:
            files.remove(folder)
        if launcher.checkpoints:
            checkpoints.clear(launcher.checkpoints)
        if execution := _execution(step, run, store):
            launcher.shelf.record(execution.id)
    if execution and not _has_succeeded(execution):  # TFX returns normally then.
        raise StepError(f"The step {step} did not run: its inputs could not be resolved. {run.paths['log']} says why.")
    return execution


def _execution(step: str, run: Run, store: Store) -> Any:
    return next((one for one in runs.executions_of(run.run_id, store)[::-1] if step_of(one, store) == step), None)


def _has_succeeded(execution: Any) -> bool:
    return execution.last_known_state in (execution.COMPLETE, execution.CACHED)


class _CachingLauncher(Launcher):
    def __init__(self, compiled: Any, step: str, run: Run, store: Store) -> None:
        super().__init__(compiled, step, store.connection_config())
        self._run, self._store, self._step = run, store, step
        self.leftovers: list[str] = []
        self.checkpoints = ""
        self.shelf = StoreShelf(self, step, run, store)

    @functools.cached_property
    def _executor(self) -> Any:
        return import_utils.import_class_by_path(getattr(self.spec, "python_executor_spec", self.spec).class_path)

    def before(self, info: Any, execution: Any) -> Channels | None:
        run, store = self._run, self._store
        self.leftovers = [os.path.dirname(info.execution_output_uri), info.stateful_working_dir]
        if self._step == "ExampleGen" and (stored := run.reproduction.get("examples_artifact_id")):
            return _with_notes_shown({"examples": self.artifacts([stored])})

        key = cache_keys.key_of(self._executor, info, run)
        self.shelf.code, hashed = (key.executor, key.versions), "[]"
        self.shelf.hashes.save()
        if self._step == "ExampleGen":
            hashed = execution.custom_properties[INPUT_FILES].string_value = info.exec_properties[INPUT_FILES]
        outputs, why = self._look_up(self.join_context(_KEY_CONTEXT, digest := fingerprint(dict(key))))
        data = [file["sha256"] for file in json.loads(hashed)]
        change = "" if run.reproduction else cache_keys.compare_with_last(key, self._step, data, run, store)
        if outputs is not None:
            return _with_notes_shown(outputs)

        folders = [one.uri for artifacts in info.output_dict.values() for one in artifacts if store.holds(one.uri)]
        for folder in folders:
            if not string_property(
                execution, FOLDERS
            ):  # Otherwise an earlier attempt of this execution has written there.
                reuse.set_aside(folder, run)
            files.remove(folder)
        written = [folder.removeprefix(store.root + "/") for folder in (*folders, *self.leftovers)]
        execution.custom_properties[FOLDERS].string_value = json.dumps(written)
        execution.custom_properties[WHY].string_value = why or change
        execution.last_known_state = execution.RUNNING
        store.client.put_executions([execution])
        if getattr(self._executor, "RESUMES", False):
            self.checkpoints = info.exec_properties[properties.CHECKPOINTS] = checkpoints.claim(digest, run, store)
        return None

    def _look_up(self, key: Any) -> tuple[Channels | None, str]:
        """The outputs of the latest execution with this key that can serve; or the reason, if not a change of key."""
        if not self._run.cache:
            return None, "a reproduction runs every step" if self._run.reproduction else "the cache was turned off"
        why = ""
        for execution in sorted(self._store.client.get_executions_by_context(key.id), key=lambda one: -one.id):
            if execution.last_known_state != execution.COMPLETE:
                continue
            outputs = self.outputs_of(execution.id)
            artifacts = [artifact.mlmd_artifact for found in outputs.values() for artifact in found]
            if not reuse.may_serve(artifacts, self._store):
                continue
            if not (fault := self._fault(outputs, artifacts)):
                self.shelf.adopt(execution.id)
                return outputs, ""
            why = why or fault
        return None, why

    def _fault(self, outputs: Channels, artifacts: list[Any]) -> str:
        """Why stored outputs cannot serve, if they cannot."""
        if damage := reuse.damage(artifacts):
            return damage
        is_ours = issubclass(self._executor, StepExecutor)
        if is_ours and (stale := self._executor.why_stale({key: found[0] for key, found in outputs.items()})):
            return stale
        return "" if reuse.claim(artifacts, self._run, self._store) else reuse.FREED

    def around(self, info: Any, execute: Any) -> Any:
        is_ours = issubclass(self._executor, StepExecutor)
        with events.gathered_notes() as notes:
            if is_ours:
                output = execute(info)
            else:
                with extension.blamed(self._step, self._executor):
                    output = extension.execute_locally(execute, info, self._store.root)
        for key in set(info.output_dict) - set(output.output_artifacts):  # An executor may list only those it changed.
            output.output_artifacts[key].artifacts.extend(one.mlmd_artifact for one in info.output_dict[key])
        artifacts = [one for key in sorted(output.output_artifacts) for one in output.output_artifacts[key].artifacts]
        for artifact in artifacts:
            if not is_ours:
                extension.describe(artifact)
            artifact.custom_properties["run_id"].string_value = self._run.run_id
            if self._step not in STEPS:
                artifact.custom_properties[ADDED].int_value = 1
            if self._run.reproduction:
                artifact.custom_properties[REPRODUCTION].int_value = 1
                # A gate must not keep a reproduction from comparing its hashes. Its findings stay in its files.
                artifact.custom_properties.pop(properties.GATE_FAILURES, None)
        lasting = [dataclasses.asdict(note) for note in notes if not isinstance(note, events.TransientNote)]
        for first in artifacts[:1]:
            first.custom_properties[_NOTES].string_value = json.dumps(lasting)
        return output


def _with_notes_shown(outputs: Channels) -> Channels:
    for key in sorted(outputs)[:1]:
        for note in json.loads(outputs[key][0].get_string_custom_property(_NOTES) or "[]"):
            events.emit(events.Note(**note))
    return outputs
