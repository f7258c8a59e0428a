"""Launches one node through TFX's launcher, with a cache that can be trusted.

TFX keys its cache on paths and Beam arguments, and accepts any folder that exists. Here a step is keyed on the content
of its inputs, the config that it reads and the code, and a hit counts only if its files still match their manifest.
"""

import dataclasses
import json
import os
import platform
from typing import Any

from ml_metadata.proto import metadata_store_pb2
from tfx.orchestration import metadata
from tfx.orchestration.local import runner_utils
from tfx.orchestration.portable import execution_publish_utils, launcher
from tfx.orchestration.portable.mlmd import artifact_lib, context_lib, execution_lib
from tfx.types.artifact import Artifact
from tfx.utils import import_utils

from ..components import events, files, manifests, properties
from ..components.step import StepExecutor
from . import changes, checkpoints, provenance, runs
from .recovery import FOLDERS
from .store import Store, text_of

WHY, NOTES = "rowmill_why", "notes"  # On an execution, and on its first output.
_KEY_CONTEXT, _LAST_KEY_CONTEXT = "rowmill_step_key", "rowmill_last_key"
_LIBRARIES = (
    *("tensorflow", "keras", "keras-tuner", "tensorflow-transform", "tensorflow-data-validation"),
    *("pyarrow", "numpy", "isal"),
)
_RESUMABLE = ("Tuner", "Trainer")
_NO_LONGER = {"Trainer": "endless training was started again", "Pusher": "the pushed copy is gone or damaged"}
_Outputs = dict[str, list[Artifact]]


def launch_node(pipeline: Any, node_id: str, run: runs.Run, store: Store) -> Any:
    """Runs one node of a compiled pipeline, and returns its execution. Nodes share only artifacts and the store.

    A node that has already succeeded in this run does not run again, and one that has failed starts from empty folders.
    """
    (node,) = (entry.pipeline_node for entry in pipeline.nodes if entry.pipeline_node.node_info.id == node_id)
    if execution := _successful_execution(node, run, store):
        return execution
    deployment = runner_utils.extract_local_deployment_config(pipeline)
    _CachingLauncher(
        pipeline_node=node,
        mlmd_connection=metadata.Metadata(store.connection_config()),
        pipeline_info=pipeline.pipeline_info,
        pipeline_runtime_spec=pipeline.runtime_spec,
        executor_spec=runner_utils.extract_executor_spec(deployment, node_id),
    ).launch_for(run, store)
    if execution := _successful_execution(node, run, store):
        return execution
    raise RuntimeError(f"{node_id} did not run: its inputs could not be resolved.")  # TFX returns normally then.


def _successful_execution(node: Any, run: runs.Run, store: Store) -> Any:
    (name,) = (spec.name.field_value.string_value for spec in node.contexts.contexts if spec.type.name == "node")
    for execution in store.client.get_executions_by_context(store.context(runs.CONTEXT, run.run_id).id):
        if execution_lib.is_execution_successful(execution) and any(
            context.name == name for context in store.client.get_contexts_by_execution(execution.id)
        ):
            return execution
    return None


class _CachingLauncher(launcher.Launcher):
    def launch_for(self, run: runs.Run, store: Store) -> None:
        self._run, self._store, self._step = run, store, self._pipeline_node.node_info.id
        self._leftovers: list[str] = []
        self.launch()
        for folder in self._leftovers:
            files.remove(folder)

    @property
    def _class_path(self) -> str:
        spec: Any = getattr(self._executor_spec, "python_executor_spec", self._executor_spec)
        return spec.class_path

    @property
    def _executor(self) -> type[StepExecutor]:
        return import_utils.import_class_by_path(self._class_path)

    def _key_parts(self, info: Any) -> dict[str, Any]:
        inputs = {
            key: [artifact.get_string_custom_property(manifests.CONTENT_HASH) or artifact.uri for artifact in artifacts]
            for key, artifacts in info.input_dict.items()
        }
        versions = {name: provenance.version(name) for name in _LIBRARIES}
        return {
            "executor": [self._class_path, sorted(info.output_dict)],
            "versions": {"code": provenance.code_hash(), "python": platform.python_version_tuple()[:2], **versions},
            "inputs": inputs,
            "identity": self._executor.identify(info.exec_properties),
        }

    def _prepare_execution(self) -> Any:
        prepared = super()._prepare_execution()
        if not prepared.is_execution_needed:
            return prepared
        info, execution = prepared.execution_info, prepared.execution_metadata
        self._leftovers = [os.path.dirname(info.execution_output_uri), info.stateful_working_dir]
        if "examples" in info.output_dict and (stored := self._run.reproduction.get("examples_artifact_id")):
            with self._mlmd_connection as handle:
                return self._reuse(prepared, {"examples": list(artifact_lib.get_artifacts_by_ids(handle, [stored]))})
        parts = self._key_parts(info)
        key = manifests.fingerprint(parts)
        if hashed := info.exec_properties.get("input_files"):
            execution.custom_properties["input_files"].string_value = hashed
        with self._mlmd_connection as handle:
            prepared.contexts.append(context := context_lib.register_context_if_not_exists(handle, _KEY_CONTEXT, key))
            outputs, why = self._look_up(handle, context)
        change = "" if self._run.reproduction else self._compare_with_last(parts, hashed)
        if outputs:
            return self._reuse(prepared, outputs)
        folders = [artifact.uri for artifacts in info.output_dict.values() for artifact in artifacts]
        for folder in folders:  # An earlier attempt of this execution may have written there.
            files.remove(folder)
        written = [folder.removeprefix(self._store.root + "/") for folder in (*folders, *self._leftovers)]
        execution.custom_properties[FOLDERS].string_value = json.dumps(written)
        execution.custom_properties[WHY].string_value = why or change
        execution.last_known_state = metadata_store_pb2.Execution.RUNNING
        self._store.client.put_executions([execution])
        if self._step in _RESUMABLE:
            info.exec_properties[properties.CHECKPOINTS] = checkpoints.claim(key, self._run, self._store)
            self._leftovers.append(info.exec_properties[properties.CHECKPOINTS])
        return prepared

    def _look_up(self, handle: metadata.Metadata, key: Any) -> tuple[_Outputs | None, str]:
        """The outputs of the latest execution with this key that can serve; or the reason, if not a change of key."""
        if not self._run.cache:
            return None, "a reproduction runs every step" if self._run.reproduction else "the cache was turned off"
        why = ""
        for execution in sorted(handle.store.get_executions_by_context(key.id), key=lambda execution: -execution.id):
            if execution.last_known_state != metadata_store_pb2.Execution.COMPLETE:
                continue
            outputs = execution_lib.get_output_artifacts(handle, execution.id)
            artifacts = [artifact.mlmd_artifact for found in outputs.values() for artifact in found]
            if any(
                "reproduction" in one.custom_properties or not one.uri.startswith(self._store.root + "/")
                for one in artifacts
            ):
                continue
            if not (fault := self._fault(outputs, artifacts)):
                return outputs, ""
            why = why or fault
        return None, why

    def _fault(self, outputs: _Outputs, artifacts: list[Any]) -> str:
        """Why stored outputs cannot serve, if they cannot."""
        freed = "gc freed its earlier output"
        if any(artifact.state != artifact.LIVE for artifact in artifacts):
            return freed
        for artifact in artifacts:
            if not (manifest := manifests.verified(artifact.uri, text_of(artifact, manifests.MANIFEST))):
                return f"files of its earlier output were deleted or changed, in {artifact.uri}"
            artifact.custom_properties[manifests.MANIFEST].string_value = manifest  # A copy is hashed only once.
        if not self._executor.still_holds({key: found[0] for key, found in outputs.items()}):
            return _NO_LONGER.get(self._step, "its earlier result no longer holds")
        # `gc` marks artifacts and then asks which the live runs have. This does the reverse, so one of the two yields.
        client, run = self._store.client, self._store.context(runs.CONTEXT, self._run.run_id)
        claims = [metadata_store_pb2.Attribution(artifact_id=one.id, context_id=run.id) for one in artifacts]
        client.put_attributions_and_associations(claims, [])
        now = client.get_artifacts_by_id([artifact.id for artifact in artifacts])
        return "" if all(artifact.state == artifact.LIVE for artifact in now) else freed

    def _compare_with_last(self, parts: dict[str, Any], hashed: str | None) -> str:
        """What has changed since this step's last launch under this name, whose place this one takes."""
        run = self._run
        readers = {**provenance.READERS, **({"model.function": "Tuner"} if self._step == "Tuner" else {})}
        text = json.dumps(
            {
                **parts,
                "run_id": run.run_id,
                "config": run.resolved_config,
                "data": [file["sha256"] for file in json.loads(hashed or "[]")],
                "attached": {key: file["sha256"] for key, file in run.attached.items() if readers[key] == self._step},
            }
        )
        context = self._store.context(_LAST_KEY_CONTEXT, f"{run.name}.{self._step}")
        last = json.loads(text_of(context, "parts") or "{}")
        context.custom_properties["parts"].string_value = text
        self._store.put(context)
        if not last:
            return "there was no earlier result to reuse"
        if change := changes.why_changed(last, json.loads(text)):
            return f"since run {last['run_id']}, {change}"
        return f"it had not finished in run {last['run_id']}"

    def _reuse(self, prepared: Any, outputs: _Outputs) -> Any:
        with self._mlmd_connection as handle:
            execution_publish_utils.publish_cached_executions(
                handle, prepared.contexts, [prepared.execution_metadata], [outputs]
            )
        for note in json.loads(outputs[min(outputs)][0].get_string_custom_property(NOTES) or "[]"):
            events.emit(events.Note(**note))
        prepared.is_execution_needed = False
        return prepared

    def _run_executor(self, execution_info: Any) -> Any:
        notes: list[events.Note] = []
        with events.listening(lambda event: notes.append(event) if isinstance(event, events.Note) else None):
            output = super()._run_executor(execution_info)
        for channel in output.output_artifacts.values():
            for artifact in channel.artifacts:
                artifact.custom_properties["run_id"].string_value = self._run.run_id
                if self._run.reproduction:
                    artifact.custom_properties["reproduction"].int_value = 1
                    # A gate must not keep a reproduction from comparing its hashes. Its findings stay in its files.
                    artifact.custom_properties.pop(properties.REFUSAL, None)
        # That an attempt resumed says nothing about its output, and would puzzle in a run that finds it cached.
        kept = [dataclasses.asdict(note) for note in notes if not note.text.startswith("Resuming")]
        first = output.output_artifacts[min(output.output_artifacts)].artifacts[0]
        first.custom_properties[NOTES].string_value = json.dumps(kept)
        return output
