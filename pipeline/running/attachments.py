"""The files that a config names besides the data. A run records them, and can restore those that have changed."""

import base64
import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any

from ...components.executors.user_code import UserFunction
from ...components.storage import files
from ...components.system.errors import ConfigError
from ..config.checking import with_overrides
from ..config.dotted_keys import Settings, value_at
from ..config.sections import Config
from ..config.steps import FUNCTION_KEYS, READERS, START_FROM, reads
from ..store.record import Attachment, Run


def attached_files(document: Settings, step: str | None = None) -> dict[str, Attachment]:
    """All of them, or those that `step` reads."""
    named = {key: value_at(document, key) for key in READERS if not step or reads(step, key)}
    return {key: attachment(key, reference) for key, reference in named.items() if reference}


def attachment(key: str, reference: str) -> Attachment:
    if key in FUNCTION_KEYS:
        return _function_attachment(key, reference)
    path = reference
    if key == START_FROM and files.exists(inside := os.path.join(path, "weights.csv")):
        path = inside
    if not files.is_file(path):
        raise ConfigError(f"{key}: there is no file {path}. Check the path.")
    if key == START_FROM:  # Weights may be large, and so are not copied.
        beside = (os.path.join(os.path.dirname(path), name) for name in ("manifest.json", "preprocessing.csv"))
        hashes = {os.path.basename(other): files.sha256(other) for other in beside if files.exists(other)}
        return {"reference": reference, "sha256": files.sha256(path), "beside": hashes}
    return Attachment(reference=reference, name=os.path.basename(path)) | _recorded(files.read(path))


def _function_attachment(key: str, reference: str) -> Attachment:
    """Its `sha256` covers the `modules` too."""
    code = UserFunction(reference, key).code()
    entry = Attachment(reference=reference, name=os.path.basename(code.main.path)) | _recorded(code.main.source)
    entry["sha256"] = code.sha256
    if code.imported:
        entry["modules"] = {module.relative_path: _recorded(module.source) for module in code.imported}
    return entry


def _recorded(content: bytes) -> Attachment:
    entry = Attachment(sha256=hashlib.sha256(content).hexdigest())
    try:
        return entry | {"content": content.decode()}
    except UnicodeDecodeError:
        return entry | {"content": base64.b64encode(content).decode(), "encoding": "base64"}


def _content(file: Mapping[str, Any]) -> bytes:
    return base64.b64decode(file["content"]) if "encoding" in file else file["content"].encode()


def is_unchanged(key: str, recorded: Attachment, reference: str | None = None) -> bool:
    """Whether the files that were recorded, or those at `reference`, have the recorded bytes."""
    try:
        current = attachment(key, reference or recorded["reference"])
    except (ConfigError, OSError):
        return False
    if key in FUNCTION_KEYS and "modules" not in recorded:  # The record says nothing of what the file imports.
        return _content(current) == _content(recorded)
    return all(current.get(name) == recorded.get(name) for name in ("sha256", "beside"))


def with_recorded_files(config: Config, run: Run, scratch: str) -> Config:
    """The config, reading the files that the run has recorded. Any that are not as recorded are put in `scratch`."""
    references: Settings = {START_FROM: None}  # A RUN there may have stood for no run.
    references |= {key: file["reference"] for key, file in run.attached.items()}
    for key, file in run.attached.items():
        if "content" in file and not is_unchanged(key, file):
            references[key] = _restore(key, file, os.path.join(scratch, key))
    return with_overrides(config, references)


def _restore(key: str, file: Attachment, folder: str) -> str:
    """Writes a recorded file and its modules into `folder`. Returns the reference to the copy."""
    modules = file.get("modules", {})
    for relative_path, module in modules.items():
        files.write(os.path.join(folder, relative_path), _content(module))
    name = os.path.basename(file["name"])
    function = re.search(r":\w+$", file["reference"]) if key in FUNCTION_KEYS else None
    suffix = function[0] if function else ""
    module_name = UserFunction(file["reference"], key).module_name if modules else ""
    if not module_name:
        files.write(os.path.join(folder, name), _content(file))
        return os.path.join(folder, name) + suffix
    stem = os.path.join(folder, *module_name.split("."))
    files.write(os.path.join(stem, name) if name == "__init__.py" else f"{stem}.py", _content(file))
    return os.path.join(folder, module_name) + suffix
