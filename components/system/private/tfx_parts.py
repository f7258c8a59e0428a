"""TFX's compiler and launcher, which are no part of `tfx.v1`. The launcher has no public place for a cache."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from tfx.dsl.compiler import compiler, constants
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.context_managers import dsl_context_registry
from tfx.orchestration import metadata
from tfx.orchestration.local import runner_utils
from tfx.orchestration.pipeline import enumerate_implicit_dependencies
from tfx.orchestration.portable import execution_publish_utils, runtime_parameter_utils
from tfx.orchestration.portable.mlmd import context_lib, execution_lib
from tfx.types import artifact_utils
from tfx.types.artifact import Artifact, ArtifactState


@contextlib.contextmanager
def _without_stock_components() -> Iterator[None]:
    """Within it, importing a module of `tfx.components` does not run that package, which loads every stock component.

    A later import of the package is an ordinary one.
    """
    package = "tfx.components"
    if package in sys.modules:
        yield
        return
    spec = importlib.util.find_spec(package)
    assert spec
    sys.modules[package] = importlib.util.module_from_spec(spec)
    try:
        yield
    finally:
        for name in [name for name in sys.modules if f"{name}.".startswith(f"{package}.")]:
            del sys.modules[name]


# The launcher takes two constants and some helpers from there. TFMA and Kubernetes' client would come with them.
with _without_stock_components():
    from tfx.orchestration.portable import launcher


def compile_for_run(pipeline: Any, run_id: str) -> Any:
    """The pipeline's IR for one run. Like a stock runner, it first packs each `module_file` as a wheel in the root."""
    for component in pipeline.components:
        if isinstance(component, BaseComponent):
            component._resolve_pip_dependencies(pipeline.pipeline_info.pipeline_root)
    compiled = compiler.Compiler().compile(pipeline)
    runtime_parameter_utils.substitute_runtime_parameter(compiled, {constants.PIPELINE_RUN_ID_PARAMETER_NAME: run_id})
    return compiled


class Launcher(launcher.Launcher):
    """Launches one node of a compiled pipeline. A subclass may reuse earlier outputs, and wrap the executor."""

    def __init__(self, compiled: Any, step: str, connection: Any) -> None:
        (self.node,) = (entry.pipeline_node for entry in compiled.nodes if entry.pipeline_node.node_info.id == step)
        deployment = runner_utils.extract_local_deployment_config(compiled)
        self.spec = runner_utils.extract_executor_spec(deployment, step)
        driver = runner_utils.extract_custom_driver_spec(deployment, step)
        self._handle = metadata.Metadata(connection)
        super().__init__(self.node, self._handle, compiled.pipeline_info, compiled.runtime_spec, self.spec, driver)

    def before(self, info: Any, execution: Any) -> dict[str, list[Any]] | None:
        """A hook for once the inputs are resolved. If it returns stored artifacts, the executor does not run."""
        return None

    def around(self, info: Any, execute: Any) -> Any:
        """A hook around the executor. It returns the `ExecutorOutput` of `execute(info)`."""
        return execute(info)

    def join_context(self, kind: str, name: str) -> None:
        """Adds this execution to a context, which is created if need be. Call it in a hook."""
        with self._handle as handle:
            self._contexts.append(context_lib.register_context_if_not_exists(handle, kind, name))

    def begin_part(self, node: str) -> Any:
        """Registers and returns a further execution in this one's run, as if the graph had a node called `node`."""
        names = {spec.type.name: spec.name.field_value.string_value for spec in self.node.contexts.contexts}
        names["node"] = f"{names['pipeline']}.{node}"
        with self._handle as handle:
            self._part_contexts = [
                context_lib.register_context_if_not_exists(handle, kind, name) for kind, name in names.items()
            ]
            return execution_publish_utils.register_execution(handle, self.node.node_info.type, self._part_contexts)

    def finish_part(self, execution: Any, key: str, artifact: Artifact) -> None:
        """Completes the execution of the last `begin_part`, with `artifact` as its output `key`. That gets its id."""
        execution.last_known_state = execution.COMPLETE
        artifact.state = ArtifactState.PUBLISHED
        with self._handle as handle:
            execution_lib.put_execution(handle, execution, self._part_contexts, output_artifacts={key: [artifact]})

    def _prepare_execution(self) -> Any:
        prepared = super()._prepare_execution()
        self._contexts: list[Any] = prepared.contexts
        if not prepared.is_execution_needed:
            return prepared
        execution = prepared.execution_metadata
        stored = self.before(prepared.execution_info, execution)
        if stored is not None:
            with self._handle as handle:
                outputs = {key: [_as_tfx(artifact, handle) for artifact in channel] for key, channel in stored.items()}
                execution_publish_utils.publish_cached_executions(handle, prepared.contexts, [execution], [outputs])
            prepared.is_execution_needed = False
        return prepared

    def _run_executor(self, execution_info: Any) -> Any:
        return self.around(execution_info, super()._run_executor)


def _as_tfx(stored: Any, handle: Any) -> Artifact:
    (kind,) = handle.store.get_artifact_types_by_id([stored.type_id])
    return artifact_utils.deserialize_artifact(kind, stored)


def upstream_of(nodes: Sequence[Any]) -> dict[str, set[str]]:
    """By id, the nodes that each must wait for. TFX itself works this out only as it makes a pipeline of them."""
    upstream = {node.id: {other.id for other in node.upstream_nodes} for node in nodes}
    for source, target in enumerate_implicit_dependencies(nodes, dsl_context_registry.get()):
        upstream[target.id].add(source.id)
    return upstream
