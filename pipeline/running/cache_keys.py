"""What a step's cache key is made of, and why it differs from the last one."""

import json
import platform
from collections.abc import Iterable, Mapping
from typing import Any

from ...components.executors.code import find_step_code
from ...components.executors.manifests import ArtifactManifest, fingerprint
from ...components.executors.span_cache import SpanCacheKey
from ...components.formats.document import Document
from ...components.system.wording import format_list
from ..config.dotted_keys import differences, format_value
from ..config.steps import reads_file
from ..store import provenance
from ..store.baselines import content_hash_of
from ..store.outputs import INPUT_FILES
from ..store.record import Run
from ..store.root import Store

KEY_CONTEXT = "rowmill_step_key"  # Named by the hash of a key, it has the executions with that key.
SPAN_KEY_CONTEXT = "rowmill_part_key"
_LAST_KEY_CONTEXT = "rowmill_last_key"
_MAX_REASONS = 6  # So that the explanation fits a line or two.
# Those whose version may change a result, by the name that is imported.
LIBRARIES = (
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

    @property
    def sha256(self) -> str:
        """The name of its `KEY_CONTEXT`."""
        return fingerprint({name: getattr(self, name) for name in CacheKey.model_fields})


class _LastKey(CacheKey):
    """A key as it is stored for the next run to compare with, along with what a user would call its parts."""

    run_id: str
    config: dict[str, Any]  # The run's `resolved_config`.
    data: list[str]  # The digests of the data files.
    attached: dict[str, str]  # The hashes of the other files that the step reads, by config key.


def built_in_key(executor: Any, inputs: Mapping[str, list[Any]], outputs: Iterable[str], parameters: Any) -> CacheKey:
    """The key of a step that one of Rowmill's executors runs. `inputs` has ML Metadata's artifacts, by channel."""
    versions = code_versions(executor.__module__)
    return _key(executor, outputs, versions, _content_hashes(inputs), executor.identify(parameters))


def code_versions(module: str) -> dict[str, Any]:
    """The hash of the code that an executor's `module` imports, and the versions of the libraries that it uses."""
    code = find_step_code(module)
    return {"code": code.sha256} | library_versions(code.libraries.intersection(LIBRARIES))


def span_key_hash(key: SpanCacheKey, versions: object) -> str:
    """The name of the `SPAN_KEY_CONTEXT` that has the spans which a step with these `versions` made for `key`."""
    return fingerprint([versions, key.kind, key.identity])


def foreign_key(
    executor: type, inputs: Mapping[str, list[Any]], outputs: Iterable[str], identity: Any, waits_for: Any, run: Run
) -> CacheKey:
    """The key of any other step. It also has the outputs of the steps that it `waits_for` but takes no input from."""
    hashes = _content_hashes(inputs)
    upstream = {key: output for key, output in run.outputs.items() if output["step"] in waits_for}
    input_steps = {output["step"] for output in upstream.values() if [output["content_hash"]] in hashes.values()}
    if "pushed_model" in upstream:  # Its files are the same wherever it went.
        hashes["pushed"] = [run.paths.get("pushed", "")]
    for key, output in upstream.items():
        if output["step"] not in input_steps:
            hashes[key] = [output["content_hash"]]
    return _key(executor, outputs, library_versions(["tfx", *LIBRARIES]), hashes, identity)


def library_versions(libraries: Iterable[str]) -> dict[str, Any]:
    """The versions of Python and of these libraries, by their packages' names."""
    packages = sorted(library.replace("_", "-") for library in libraries)
    versions = {package: provenance.version(package) for package in packages}
    return {"python": list(platform.python_version_tuple()[:2]), **versions}


def _key(executor: type, outputs: Iterable[str], versions: Any, inputs: Any, identity: Any) -> CacheKey:
    path = f"{executor.__module__}.{executor.__name__}"
    return CacheKey(executor=[path, sorted(outputs)], versions=versions, inputs=inputs, identity=identity)


def _content_hashes(channels: Mapping[str, list[Any]]) -> dict[str, list[str]]:
    """An artifact that was imported carries no hash, so its files are hashed."""

    def content_hash(artifact: Any) -> str:
        return content_hash_of(artifact) or ArtifactManifest.of(artifact.uri).content_hash()

    return {key: [content_hash(artifact) for artifact in artifacts] for key, artifacts in channels.items()}


def save_as_last(key: CacheKey, step: str, parameters: Mapping[str, Any], run: Run, store: Store) -> None:
    """Stores the key for the next run to compare with. `parameters` are the step's, after its key was made."""
    store.save_text(_LAST_KEY_CONTEXT, f"{run.name}.{step}", "parts", _as_stored(key, step, parameters, run).text())


def converted_alike(key: CacheKey, run: Run, store: Store) -> list[str]:
    """The digests of the files that ExampleGen last got, if it had the code and the settings of a window's `key`."""
    last = last_key("ExampleGen", run, store)
    current = _as_stored(key, "ExampleGen", {}, run)
    if not last or (last.executor, last.versions) != (current.executor, current.versions):
        return []
    if any(last.identity.get(part) != current.identity[part] for part in ("data", "split", "columns")):
        return []
    return last.data


def _as_stored(key: CacheKey, step: str, parameters: Mapping[str, Any], run: Run) -> _LastKey:
    """It has passed through JSON, so that a tuple equals a stored list."""
    attached = {name: file["sha256"] for name, file in run.attached.items() if reads_file(step, name)}
    data = []
    if step == "ExampleGen":
        data = [file["sha256"] for file in json.loads(parameters.get(INPUT_FILES, "[]"))]
    fields = dict(key) | {"run_id": run.run_id, "config": run.resolved_config, "data": data, "attached": attached}
    return _LastKey.parse(_LastKey(**fields).text())


def last_key(step: str, run: Run, store: Store) -> _LastKey | None:
    """The key of the step's last launch under the run's name, which may be a concurrent run's."""
    text = store.text(_LAST_KEY_CONTEXT, f"{run.name}.{step}", "parts")
    if not text:
        return None
    return _LastKey.parse(text)


def describe_change(key: CacheKey, step: str, parameters: Mapping[str, Any], run: Run, store: Store) -> str:
    """Says what has changed since this step's last launch under the run's name."""
    last = last_key(step, run, store)
    if not last:
        return "there was no earlier result to reuse"
    reasons = _changes(last, _as_stored(key, step, parameters, run))
    if not reasons:
        return f"it had not finished in run {last.run_id}"
    if len(reasons) > _MAX_REASONS:
        reasons = [*reasons[:_MAX_REASONS], f"and {len(reasons) - _MAX_REASONS} more"]
    return f"since run {last.run_id}, {'; '.join(reasons)}"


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
