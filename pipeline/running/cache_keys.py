"""What a step's cache key is made of, and why it is not what it was."""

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
from ..config.dotted_keys import Settings, differences, format_value
from ..config.steps import reads
from ..store.record import Run
from ..store.root import Store, string_property
from . import extension, provenance

_LAST_KEY = "rowmill_last_key"
# Those whose version may change a result, by the name that is imported.
_LIBRARIES = (
    *("tensorflow", "keras", "keras_tuner", "tensorflow_transform", "tensorflow_data_validation"),
    *("tensorflow_model_analysis", "pyarrow", "numpy", "isal", "chardet", "duckdb", "scipy", "python_calamine"),
)


class CacheKey(Document):
    executor: Any
    versions: dict[str, Any]
    inputs: dict[str, list[str]]  # Content hashes, by channel.
    identity: Any  # What the executor says that it reads.


class _LastKey(CacheKey):
    """With what a user would call its parts."""

    run_id: str
    config: Settings
    data: list[str]
    attached: dict[str, str]


def key_of(executor: type, info: Any, run: Run) -> CacheKey:
    inputs = {key: [_content(artifact) for artifact in found] for key, found in info.input_dict.items()}
    if issubclass(executor, StepExecutor):
        code, identity = find_step_code(executor.__module__), executor.identify(info.exec_properties)
        libraries, versions = [name for name in _LIBRARIES if name in code.libraries], {"code": code.sha256}
    else:
        libraries, versions, identity = ["tfx", *_LIBRARIES], {}, extension.identify(executor, info.exec_properties)
        waited_for = {key: one for key, one in run.outputs.items() if one["step"] in info.pipeline_node.upstream_nodes}
        taken = {one["step"] for one in waited_for.values() if [one["content_hash"]] in inputs.values()}
        if "pushed_model" in waited_for:  # Its files are the same wherever it went.
            inputs["pushed"] = [run.paths.get("pushed", "")]
        inputs |= {key: [one["content_hash"]] for key, one in waited_for.items() if one["step"] not in taken}
    packages = {package: provenance.version(package) for package in (name.replace("_", "-") for name in libraries)}
    return CacheKey(
        executor=[f"{executor.__module__}.{executor.__name__}", sorted(info.output_dict)],
        versions={**versions, "python": list(platform.python_version_tuple()[:2]), **packages},
        inputs=inputs,
        identity=identity,
    )


def _content(artifact: Any) -> str:
    """An artifact that was imported has no hash of its own."""
    return (
        artifact.get_string_custom_property(properties.CONTENT_HASH) or ArtifactManifest.of(artifact.uri).content_hash()
    )


def compare_with_last(key: CacheKey, step: str, data: list[str], run: Run, store: Store) -> str:
    """What has changed since this step's last launch under this name, whose place this one takes."""
    attached = {name: file["sha256"] for name, file in run.attached.items() if reads(step, name)}
    text = _LastKey(**dict(key), run_id=run.run_id, config=run.resolved_config, data=data, attached=attached).text()
    context = store.context(_LAST_KEY, f"{run.name}.{step}")
    stored, context.custom_properties["parts"].string_value = string_property(context, "parts"), text
    store.put(context)
    if not stored:
        return "there was no earlier result to reuse"
    if change := _why_changed(last := _LastKey.parse(stored), _LastKey.parse(text)):
        return f"since run {last.run_id}, {change}"
    return f"it had not finished in run {last.run_id}"


def _why_changed(before: _LastKey, after: _LastKey) -> str:
    reasons = []
    if before.data != after.data:
        reasons.append("the data changed")
    reasons += [f"the file of {key} changed" for key in differences(before.attached, after.attached)]
    # Of the keys that differ between the runs, those count whose name occurs in what this step reads.
    own = differences({"": _opened(before.identity)}, {"": _opened(after.identity)})
    read = {part for key in own for part in key.split(".")}
    for key, (old, new) in differences(before.config, after.config).items():
        if key.split(".")[-1] in read:
            reasons.append(f"{key} went from {format_value(old)} to {format_value(new)}")
    if read and not reasons:
        reasons.append("its settings changed")
    if inputs := list(differences(before.inputs, after.inputs)):
        reasons.append(f"its input{'s' * (len(inputs) > 1)} {format_list(inputs)} changed")
    for name, (old, new) in differences(before.versions, after.versions).items():
        if None not in (old, new):
            reasons.append("Rowmill's code changed" if name == "code" else f"{name} went from {old} to {new}")
    return "; ".join(reasons[:6]) + (f"; and {len(reasons) - 6} more" if len(reasons) > 6 else "")


def _opened(identity: Any) -> Any:
    """Execution properties hold the config's sections as JSON."""
    if isinstance(identity, Mapping):
        return {key: _opened(value) for key, value in identity.items()}
    return json.loads(identity) if isinstance(identity, str) and identity.startswith(('{"', "{}")) else identity
