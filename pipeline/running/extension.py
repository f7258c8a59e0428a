"""Loads the components that `graph.extend` adds, and finds what their results depend on."""

import json
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

from google.protobuf import json_format
from tfx.dsl.components.base.base_beam_component import BaseBeamComponent
from tfx.dsl.components.base.base_node import BaseNode

from ...components.executors import properties
from ...components.executors.manifests import ArtifactManifest, fingerprint
from ...components.executors.user_code import UserFunction
from ...components.executors.user_modules import SourceModule, UserCode, find_module
from ...components.storage import files
from ...components.system.errors import ConfigError
from ...components.workers.tasks import Workers
from ..config.sections import Config
from ..config.steps import EXTEND, RESOLVERS, STEPS

# Beam's default runner downloads a program, and without an image TFX packs itself for workers at every step.
_LOCAL_BEAM = ["--runner=FnApiRunner", "--sdk_container_image=unused"]
_RESERVED_NAMES = (*STEPS, *RESOLVERS, "Summary")  # The last is a task on Kubeflow.


def added_nodes(config: Config, built_in: dict[str, Any]) -> dict[str, Any]:
    """The nodes that the user's function returns, by name, without those that are `built_in`."""
    if not config.graph.extend:
        return {}
    function = UserFunction(config.graph.extend, EXTEND)
    extend = function.load()
    try:
        returned = extend({name: node for name, node in built_in.items() if name in STEPS})
    except Exception as error:
        raise function.as_config_error(error) from None
    if not isinstance(returned, list | tuple):
        returned = [returned]
    added: dict[str, Any] = {}
    for node in returned:
        if not isinstance(node, BaseNode):
            raise ConfigError(
                f"{EXTEND}: {function.name} returns {type(node).__name__}. Return a list of TFX components."
            )
        if node is built_in.get(node.id):
            continue
        if node.id in _RESERVED_NAMES or node.id in added or not re.fullmatch(r"\w[\w.-]*", node.id):
            raise ConfigError(
                f'{EXTEND}: a step cannot be called {node.id!r}. Give it another name, with .with_id("Name").'
            )
        if isinstance(node, BaseBeamComponent) and not Workers("", config.beam.args).runner:
            node.executor_spec.beam_pipeline_args[:0] = _LOCAL_BEAM
        added[node.id] = node
    _require_upstream_nodes(built_in | added, function.name)
    return added


def identify(executor: type, parameters: dict[str, Any]) -> Any:
    """What the cache key of an executor that is not Rowmill's holds, besides its inputs.

    That is its parameters, and the hashes of its code and of the files and functions that the parameters name.
    """
    hashes = [_module_hash(executor.__module__)]
    for name, value in parameters.items():
        if not isinstance(value, str):
            continue
        if name.endswith("_fn") and "." in value:
            hashes.append(_module_hash(value.rpartition(".")[0]))
        elif os.path.isfile(value) and value.endswith(".py"):
            hashes.append(UserCode(SourceModule.at("", value)).sha256)
        elif os.path.isfile(value):
            hashes.append(files.sha256(value))
    as_json = json.loads(json.dumps(parameters, default=str))
    return {"parameters": as_json, "files": [digest for digest in hashes if digest]}


def add_manifest(artifact: Any) -> None:
    """Gives an output its manifest, and a content hash that covers its properties, as it may have no files."""
    manifest = ArtifactManifest.of(artifact.uri)
    fields = json_format.MessageToDict(artifact)
    content_hash = fingerprint([manifest.content_hash(), fields.get("properties"), fields.get("customProperties")])
    artifact.custom_properties[properties.MANIFEST].string_value = manifest.text()
    artifact.custom_properties[properties.CONTENT_HASH].string_value = content_hash


def _require_upstream_nodes(nodes: Mapping[str, Any], function_name: str) -> None:
    """Refuses a node that waits for one that is not among `nodes`."""
    for node in nodes.values():
        upstream = {other.id for other in node.upstream_nodes}
        for channel in node.inputs.values():
            upstream.update(channel.get_data_dependent_node_ids())
        absent = sorted(upstream - set(nodes))
        if absent:
            raise ConfigError(f"{EXTEND}: {node.id} waits for {absent[0]}. Return that from {function_name} too.")


def _module_hash(name: str) -> str | None:
    """The hash of a module's source and of the user's modules that it imports. None if it has no file."""
    path = getattr(sys.modules.get(name), "__file__", None)
    module: SourceModule | None
    if path and os.path.isfile(path):
        module = SourceModule.at(name, path)
    else:
        module = find_module(name)
    if not module or not module.is_file:
        return None
    return UserCode(module).sha256
