"""The components that `graph.extend` adds: loading them, and what Rowmill's own executors do for themselves."""

import contextlib
import copy
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from google.protobuf import json_format
from tfx.dsl.components.base.base_beam_component import BaseBeamComponent
from tfx.dsl.components.base.base_node import BaseNode
from tfx.types.standard_artifacts import Examples
from tfx.types.value_artifact import ValueArtifact

from ...components.executors import properties
from ...components.executors.artifacts import TransformedBlocks
from ...components.executors.manifests import ArtifactManifest, fingerprint
from ...components.executors.user_code import UserFunction
from ...components.executors.user_modules import SourceModule, UserCode, find_module
from ...components.storage import files, staging
from ...components.storage.links import glob_free_path
from ...components.storage.scratch import temporary_folder
from ...components.system.errors import ConfigError, StepError
from ...components.system.private.messages import is_disk_full
from ...components.workers.tasks import Workers
from ..config.sections import Config
from ..config.steps import EXTEND, RESOLVERS, STEPS

# Beam's default runner downloads a program, and without an image TFX packs itself for workers at every step.
_LOCAL_BEAM = ["--runner=FnApiRunner", "--sdk_container_image=unused"]


def added_nodes(config: Config, own: dict[str, Any]) -> dict[str, Any]:
    if not config.graph.extend:
        return {}
    function, added = UserFunction(config.graph.extend, EXTEND), dict[str, Any]()
    extend = function.load()
    try:
        returned = extend({name: node for name, node in own.items() if name in STEPS})
    except Exception as error:
        raise function.as_config_error(error) from None
    for node in returned if isinstance(returned, list | tuple) else [returned]:
        if not isinstance(node, BaseNode):
            raise ConfigError(
                f"{EXTEND}: {function.name} returns {type(node).__name__}. Return a list of TFX components."
            )
        if node is own.get(node.id):
            continue
        if node.id in (*STEPS, *RESOLVERS, "Summary", *added) or not re.fullmatch(r"\w[\w.-]*", node.id):
            raise ConfigError(
                f'{EXTEND}: a step cannot be called {node.id!r}. Give it another name, with .with_id("Name").'
            )
        if isinstance(node, BaseBeamComponent) and not Workers("", config.beam.args).runner:
            node.executor_spec.beam_pipeline_args[:0] = _LOCAL_BEAM
        added[node.id] = node
    for node in (nodes := own | added).values():
        sources = (name for channel in node.inputs.values() for name in channel.get_data_dependent_node_ids())
        if absent := sorted({*sources, *(one.id for one in node.upstream_nodes)} - set(nodes)):
            raise ConfigError(f"{EXTEND}: {node.id} waits for {absent[0]}. Return that from {function.name} too.")
    return added


def identify(executor: type, parameters: dict[str, Any]) -> Any:
    """The parameters, and the content of the executor's code and of the files and functions that they name."""
    hashes = [_module_hash(executor.__module__)]
    for name, value in parameters.items():
        if not isinstance(value, str):
            continue
        if name.endswith("_fn") and "." in value:
            hashes.append(_module_hash(value.rpartition(".")[0]))
        elif os.path.isfile(value):
            hashes.append(UserCode(SourceModule.at("", value)).sha256 if value.endswith(".py") else files.sha256(value))
    plain = json.loads(json.dumps(parameters, default=str))
    return {"parameters": plain, "files": list(filter(None, hashes))}


def _module_hash(name: str) -> str | None:
    """Covers the user's own modules that it imports."""
    path = getattr(sys.modules.get(name), "__file__", None)
    module = SourceModule.at(name, path) if path and os.path.isfile(path) else find_module(name)
    return UserCode(module).sha256 if module and module.is_file else None


def describe(artifact: Any) -> None:
    """Gives an output its manifest, and a content hash that covers its properties, as it may have no files."""
    manifest, stated = ArtifactManifest.of(artifact.uri), json_format.MessageToDict(artifact)
    content = fingerprint([manifest.content_hash(), stated.get("properties"), stated.get("customProperties")])
    artifact.custom_properties[properties.MANIFEST].string_value = manifest.text()
    artifact.custom_properties[properties.CONTENT_HASH].string_value = content


def execute_locally(execute: Callable[[Any], Any], info: Any, root: str) -> Any:
    """Stock executors take paths for globs and open them with TensorFlow, so they get paths that suit both."""
    with contextlib.ExitStack() as stack:
        reading, writing = (
            [one for found in side.values() for one in found] for side in (info.input_dict, info.output_dict)
        )
        stand_ins = {one.uri: _stand_in(one, staging.for_reading, stack) for one in reading}
        stand_ins |= {one.uri: _stand_in(one, staging.for_writing, stack) for one in writing}
        originals, linked = {new: old for old, new in stand_ins.items()}, copy.copy(info)
        linked.tmp_dir, linked.stateful_working_dir = (
            stack.enter_context(temporary_folder()) if staging.is_needed(root) else glob_free_path(path)
            for path in (info.tmp_dir, info.stateful_working_dir)
        )
        _move([*reading, *writing], stand_ins)
        try:
            output = execute(linked)
        finally:
            _move([*reading, *writing], originals)
    _move((one for found in output.output_artifacts.values() for one in found.artifacts), originals)
    return output


def _stand_in(artifact: Any, staged: Callable[[str], Any], stack: contextlib.ExitStack) -> str:
    """Rows may be too many to copy, and Beam reaches them where they are. A value goes through TFX's `fileio`."""
    stays = isinstance(artifact, Examples | TransformedBlocks | ValueArtifact) or not staging.is_needed(artifact.uri)
    return artifact.uri and glob_free_path(artifact.uri) if stays else stack.enter_context(staged(artifact.uri))


def _move(artifacts: Iterable[Any], places: Mapping[str, str]) -> None:
    for artifact in artifacts:
        for old, new in places.items():
            if artifact.uri == old or (old and artifact.uri.startswith(old + "/")):
                artifact.uri = new + artifact.uri.removeprefix(old)
                break


@contextlib.contextmanager
def blamed(step: str, executor: type) -> Iterator[None]:
    """Around an executor that is not Rowmill's. TFX would read the command's own flags as its."""
    arguments, sys.argv = sys.argv, sys.argv[:1]
    try:
        yield
    except (Exception, SystemExit) as error:
        if is_disk_full(error):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        file = getattr(sys.modules[executor.__module__], "__file__", "")
        first = next((at for at, frame in enumerate(frames) if frame.filename == file), max(len(frames) - 5, 0))
        failure = StepError(
            f"The step {step} failed with {type(error).__name__}, at {frames[-1].filename}, line {frames[-1].lineno}."
        )
        failure.details = "".join([*traceback.format_list(frames[first:]), *traceback.format_exception_only(error)])
        raise failure from error
    finally:
        sys.argv = arguments
