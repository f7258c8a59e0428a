"""What a step's cache key is made of, and why it differs from the last one."""

import json
import platform
from collections.abc import Mapping
from typing import Any

from ...components.executors import properties
from ...components.executors.base import StepExecutor
from ...components.executors.code import find_step_code
from ...components.executors.manifests import ArtifactManifest
from ...components.formats.document import Document
from ...components.system.wording import format_list
from ..config.dotted_keys import differences, format_value
from ..config.steps import reads_file
from ..store.record import Run
from ..store.root import Store, string_property
from . import extension, provenance

KEY_CONTEXT = "rowmill_step_key"  # Named by the hash of a key, it has the executions with that key.
_LAST_KEY_CONTEXT = "rowmill_last_key"
_MAX_REASONS = 6  # So that the explanation fits a line or two.
# Those whose version may change a result, by the name that is imported.
_LIBRARIES = (
    "tensorflow",
    "keras",
    "keras_tuner",
    "tensorflow_transform",
    "tensorflow_data_validation",
    "tensorflow_model_analysis",
    "pyarrow",
    "numpy",
    "isal",
    "chardet",
    "duckdb",
    "scipy",
    "xlrd",
)


class CacheKey(Document):
    """All that a step's outputs depend on."""

    executor: Any  # Its class's path, and its outputs' keys.
    versions: dict[str, Any]  # Of its code, of Python and of the libraries.
    inputs: dict[str, list[str]]  # Content hashes, by channel.
    identity: Any  # What the executor says that it reads.


class _LastKey(CacheKey):
    """A key as it is stored for the next run to compare with, along with what a user would call its parts."""

    run_id: str
    config: dict[str, Any]  # The run's `resolved_config`.
    data: list[str]  # The digests of the data files.
    attached: dict[str, str]  # The hashes of the other files that the step reads, by config key.


def key_of(executor: type, info: Any, run: Run) -> CacheKey:
    """The key of the step that `executor` is about to run with TFX's `ExecutionInfo`."""
    inputs = {key: [_content_hash(artifact) for artifact in artifacts] for key, artifacts in info.input_dict.items()}
    versions: dict[str, Any] = {}
    if issubclass(executor, StepExecutor):
        code = find_step_code(executor.__module__)
        identity = executor.identify(info.exec_properties)
        libraries = [name for name in _LIBRARIES if name in code.libraries]
        versions["code"] = code.sha256
    else:
        identity = extension.identify(executor, info.exec_properties)
        libraries = ["tfx", *_LIBRARIES]
        inputs |= _implicit_inputs(info, inputs, run)
    versions["python"] = list(platform.python_version_tuple()[:2])
    for library in libraries:
        package = library.replace("_", "-")
        versions[package] = provenance.version(package)
    return CacheKey(
        executor=[f"{executor.__module__}.{executor.__name__}", sorted(info.output_dict)],
        versions=versions,
        inputs=inputs,
        identity=identity,
    )


def compare_with_last(key: CacheKey, step: str, data: list[str], run: Run, store: Store) -> str:
    """Returns `describe_change`, and stores `key` as the step's last."""
    change = describe_change(key, step, data, run, store)
    context = store.context(_LAST_KEY_CONTEXT, f"{run.name}.{step}")
    context.custom_properties["parts"].string_value = _as_stored(key, step, data, run).text()
    store.put(context)
    return change


def converted_alike(key: CacheKey, run: Run, store: Store) -> list[str]:
    """The digests of the files that ExampleGen last got, if it had the code and the settings of a window's `key`."""
    last = _last_key("ExampleGen", run, store)
    current = _as_stored(key, "ExampleGen", [], run)
    if not last or (last.executor, last.versions) != (current.executor, current.versions):
        return []
    if any(last.identity.get(part) != current.identity[part] for part in ("data", "split", "columns")):
        return []
    return last.data


def _as_stored(key: CacheKey, step: str, data: list[str], run: Run) -> _LastKey:
    """It has passed through JSON, so that a tuple equals a stored list."""
    attached = {name: file["sha256"] for name, file in run.attached.items() if reads_file(step, name)}
    stored = _LastKey(**dict(key), run_id=run.run_id, config=run.resolved_config, data=data, attached=attached)
    return _LastKey.parse(stored.text())


def _last_key(step: str, run: Run, store: Store) -> _LastKey | None:
    # Read now and not at the start: a concurrent run of this name may have launched the step since.
    context = store.client.get_context_by_type_and_name(_LAST_KEY_CONTEXT, f"{run.name}.{step}")
    if not context:
        return None
    return _LastKey.parse(string_property(context, "parts"))


def describe_change(key: CacheKey, step: str, data: list[str], run: Run, store: Store) -> str:
    """Says what has changed since this step's last launch under the run's name.

    `data` has the digests of the data files that the step reads.
    """
    last = _last_key(step, run, store)
    if not last:
        return "there was no earlier result to reuse"
    reasons = _changes(last, _as_stored(key, step, data, run))
    if not reasons:
        return f"it had not finished in run {last.run_id}"
    if len(reasons) > _MAX_REASONS:
        reasons = [*reasons[:_MAX_REASONS], f"and {len(reasons) - _MAX_REASONS} more"]
    return f"since run {last.run_id}, {'; '.join(reasons)}"


def _content_hash(artifact: Any) -> str:
    """The hash that a TFX artifact carries. One that was imported has none, so its files are hashed."""
    recorded = artifact.get_string_custom_property(properties.CONTENT_HASH)
    return recorded or ArtifactManifest.of(artifact.uri).content_hash()


def _implicit_inputs(info: Any, inputs: Mapping[str, list[str]], run: Run) -> dict[str, list[str]]:
    """For a user's step, the hashes of the outputs of the steps that it waits for but takes no input from."""
    upstream_steps = info.pipeline_node.upstream_nodes
    upstream = {key: output for key, output in run.outputs.items() if output["step"] in upstream_steps}
    input_steps = {output["step"] for output in upstream.values() if [output["content_hash"]] in inputs.values()}
    implicit = {}
    if "pushed_model" in upstream:  # Its files are the same wherever it went.
        implicit["pushed"] = [run.paths.get("pushed", "")]
    for key, output in upstream.items():
        if output["step"] not in input_steps:
            implicit[key] = [output["content_hash"]]
    return implicit


def _changes(before: _LastKey, after: _LastKey) -> list[str]:
    """A clause for each difference between two keys."""
    reasons = []
    if before.data != after.data:
        reasons.append("the data changed")
    reasons += [f"the file of {key} changed" for key in differences(before.attached, after.attached)]
    # Of the config keys that differ between the runs, those count whose name occurs in what this step reads.
    changed_in_step = differences({"": _parse_sections(before.identity)}, {"": _parse_sections(after.identity)})
    changed_names = {name for key in changed_in_step for name in key.split(".")}
    for key, (old, new) in differences(before.config, after.config).items():
        if key.split(".")[-1] in changed_names:
            reasons.append(f"{key} went from {format_value(old)} to {format_value(new)}")
    if changed_names and not reasons:
        reasons.append("its settings changed")
    inputs = list(differences(before.inputs, after.inputs))
    if len(inputs) == 1:
        reasons.append(f"its input {inputs[0]} changed")
    elif inputs:
        reasons.append(f"its inputs {format_list(inputs)} changed")
    for name, (old, new) in differences(before.versions, after.versions).items():
        if old is None or new is None:
            continue
        if name == "code":
            reasons.append("Rowmill's code changed")
        else:
            reasons.append(f"{name} went from {old} to {new}")
    return reasons


def _parse_sections(identity: Any) -> Any:
    """`identity` with its JSON objects parsed. Execution properties hold the config's sections as such text."""
    if isinstance(identity, Mapping):
        return {key: _parse_sections(value) for key, value in identity.items()}
    if isinstance(identity, str) and identity.startswith(('{"', "{}")):
        return json.loads(identity)
    return identity
