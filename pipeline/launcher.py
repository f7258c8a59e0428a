"""Launches one node through TFX's launcher, with a cache that can be trusted.

TFX keys its cache on paths and Beam arguments, and accepts any folder that exists. Here a step is keyed on the content
of its inputs, the config that it reads and the code, and a hit counts only if its files still match their manifest.
"""

import dataclasses
import functools
import hashlib
import json
import platform
from importlib import metadata as packages
from pathlib import Path
from typing import Any

from ml_metadata.proto import metadata_store_pb2
from tfx.orchestration import metadata
from tfx.orchestration.local import runner_utils
from tfx.orchestration.portable import execution_publish_utils, launcher, outputs_utils
from tfx.orchestration.portable.mlmd import context_lib, execution_lib
from tfx.types.artifact import Artifact
from tfx.utils import import_utils

from .. import components
from ..components import events, manifests
from ..components.step import StepExecutor

_KEY_CONTEXT, _NOTES = "rowmill_step_key", "notes"
_LIBRARIES = ("tensorflow", "keras", "tensorflow-transform", "tensorflow-data-validation", "pyarrow", "numpy", "isal")


@dataclasses.dataclass(frozen=True)
class Launched:
    outputs: dict[str, Artifact]
    cached: bool


def launch_node(pipeline: Any, node_id: str, use_cache: bool = True) -> Launched:
    """Runs one node of a compiled pipeline whose run id is set. Nodes share only artifacts and the store."""
    (node,) = (entry.pipeline_node for entry in pipeline.nodes if entry.pipeline_node.node_info.id == node_id)
    deployment = runner_utils.extract_local_deployment_config(pipeline)
    connection = deployment.metadata_connection_config
    runner = _CachingLauncher(
        pipeline_node=node,
        mlmd_connection=metadata.Metadata(getattr(connection, connection.WhichOneof("connection_config"))),
        pipeline_info=pipeline.pipeline_info,
        pipeline_runtime_spec=pipeline.runtime_spec,
        executor_spec=runner_utils.extract_executor_spec(deployment, node_id),
    )
    return runner.run(use_cache)


@functools.cache
def _code_fingerprint() -> str:
    folder = Path(components.__file__).parent
    sources = {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.rglob("*.py")
    }
    return manifests.fingerprint(
        [sources, platform.python_version_tuple()[:2], [packages.version(name) for name in _LIBRARIES]]
    )


class _CachingLauncher(launcher.Launcher):
    def run(self, use_cache: bool) -> Launched:
        self._use_cache, self._cached = use_cache, False
        execution_id = self.launch().execution_id
        if self._system_node_handler:  # A resolver only points at earlier artifacts.
            return Launched({}, False)
        with self._mlmd_connection as store:
            (execution,) = store.store.get_executions_by_id([execution_id])
            if not execution_lib.is_execution_successful(execution):  # TFX returns normally if it finds no inputs.
                raise RuntimeError(f"{self._pipeline_node.node_info.id} did not run: its inputs could not be resolved.")
            outputs = execution_lib.get_output_artifacts(store, execution_id)
        return Launched({key: artifacts[0] for key, artifacts in outputs.items()}, self._cached)

    @property
    def _class_path(self) -> str:
        return getattr(self._executor_spec, "python_executor_spec", self._executor_spec).class_path

    @property
    def _executor(self) -> type[StepExecutor]:
        return import_utils.import_class_by_path(self._class_path)

    def _key(self, info: Any) -> str:
        inputs = {
            key: [artifact.get_string_custom_property(manifests.CONTENT_HASH) or artifact.uri for artifact in artifacts]
            for key, artifacts in info.input_dict.items()
        }
        identity = self._executor.identify(info.exec_properties)
        return manifests.fingerprint(
            [self._class_path, _code_fingerprint(), inputs, identity, sorted(info.output_dict)]
        )

    def _prepare_execution(self) -> Any:
        prepared = super()._prepare_execution()
        if not prepared.is_execution_needed:
            return prepared
        info = prepared.execution_info
        try:
            key = self._key(info)
        except BaseException:
            self._abandon(info, prepared.contexts)
            raise
        with self._mlmd_connection as store:
            prepared.contexts.append(context := context_lib.register_context_if_not_exists(store, _KEY_CONTEXT, key))
            outputs = _intact_outputs(store, context) if self._use_cache else None
            if outputs is None or not self._executor.still_holds({key: found[0] for key, found in outputs.items()}):
                self._contexts = prepared.contexts
                return prepared
            execution_publish_utils.publish_cached_executions(
                store, prepared.contexts, [prepared.execution_metadata], [outputs]
            )
        self._clean_up_stateless_execution_info(info)
        self._clean_up_stateful_execution_info(info)
        for note in json.loads(outputs[min(outputs)][0].get_string_custom_property(_NOTES) or "[]"):
            events.emit(events.Note(**note))
        self._cached, prepared.is_execution_needed = True, False
        return prepared

    def _abandon(self, info: Any, contexts: Any) -> None:
        outputs_utils.remove_output_dirs(info.output_dict)
        self._publish_failed_execution(info.execution_id, contexts)

    def _run_executor(self, execution_info: Any) -> Any:
        notes: list[events.Event] = []
        try:
            with events.listening(lambda event: notes.append(event) if isinstance(event, events.Note) else None):
                output = super()._run_executor(execution_info)
        except KeyboardInterrupt:  # TFX cleans up only after an `Exception`.
            self._abandon(execution_info, self._contexts)
            raise
        artifact = output.output_artifacts[min(output.output_artifacts)].artifacts[0]
        artifact.custom_properties[_NOTES].string_value = json.dumps([dataclasses.asdict(note) for note in notes])
        return output


def _intact_outputs(store: metadata.Metadata, key: Any) -> dict[str, list[Artifact]] | None:
    """The outputs of the latest execution with this key whose files are all as it left them."""
    executions = store.store.get_executions_by_context(key.id)
    for execution in sorted(executions, key=lambda execution: -execution.id):
        if execution.last_known_state != metadata_store_pb2.Execution.COMPLETE:
            continue
        outputs = execution_lib.get_output_artifacts(store, execution.id)
        artifacts = [artifact for found in outputs.values() for artifact in found]
        if all(manifests.is_intact(one.uri, one.get_string_custom_property(manifests.MANIFEST)) for one in artifacts):
            return outputs
    return None
