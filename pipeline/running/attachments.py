"""The files that a config names besides the data. A run records them, and can restore those that have changed."""

import base64
import hashlib
import os
import re
from collections.abc import Collection

from ...components.executors.user_code import UserFunction
from ...components.formats.weights import weights_file
from ...components.storage import files
from ...components.system.errors import ConfigError
from ..config.checking import with_overrides
from ..config.sections import Config
from ..config.steps import FILE_READERS, FUNCTION_KEYS, START_FROM, names_file, reads_file
from ..store.record import Attachment, Run

_BESIDE_WEIGHTS = ("manifest.json", "preprocessing.csv")  # A start from weights reads these too.


def attached_files(
    config: Config, step: str | None = None, skipped_keys: Collection[str] = ()
) -> dict[str, Attachment]:
    """By config key, all the files that the config names, or only those that `step` reads."""
    attached = {}
    for key in FILE_READERS:
        reference = config.value_of(key)
        if names_file(key, reference) and key not in skipped_keys and (not step or reads_file(step, key)):
            attached[key] = attachment(key, reference)
    return attached


def attachment(key: str, reference: str) -> Attachment:
    """The record of the file that `reference`, the value of a config key, names. Raises `ConfigError` if none."""
    if key in FUNCTION_KEYS:
        return _function_attachment(key, reference)
    path = reference
    if key == START_FROM:
        path = weights_file(reference)
    if not files.is_file(path):
        raise ConfigError(f"{key}: there is no file {path}. Check the path.")
    if key == START_FROM:
        return _weights_attachment(reference, path)
    return Attachment(reference=reference, name=os.path.basename(path)) | _with_content(files.read(path))


def is_unchanged(key: str, recorded: Attachment, reference: str | None = None) -> bool:
    """Whether the files that were recorded, or those at `reference`, have the recorded bytes."""
    try:
        current = attachment(key, reference or recorded["reference"])
    except (ConfigError, OSError):
        return False
    if key in FUNCTION_KEYS and "modules" not in recorded:  # The record says nothing of what the file imports.
        return _content_of(current) == _content_of(recorded)
    return current["sha256"] == recorded.get("sha256") and current.get("beside") == recorded.get("beside")


def with_recorded_files(config: Config, run: Run, scratch: str) -> Config:
    """The config, reading the files that the run has recorded. Any that are not as recorded are put in `scratch`."""
    references: dict[str, str | None] = {START_FROM: None}  # A RUN there may have stood for no run.
    for key, file in run.attached.items():
        references[key] = file["reference"]
        if "content" in file and not is_unchanged(key, file):
            references[key] = _write_recorded_copy(key, file, os.path.join(scratch, key))
    return with_overrides(config, references)


def _weights_attachment(reference: str, path: str) -> Attachment:
    """Hashes alone: weights may be large, and so are not copied."""
    beside = {}
    for name in _BESIDE_WEIGHTS:
        other_path = os.path.join(os.path.dirname(path), name)
        if files.exists(other_path):
            beside[name] = files.sha256(other_path)
    return Attachment(reference=reference, sha256=files.sha256(path), beside=beside)


def _function_attachment(key: str, reference: str) -> Attachment:
    """The function's file and the user's modules that it imports. Its `sha256` covers them all."""
    code = UserFunction(reference, key).code()
    entry = Attachment(reference=reference, name=os.path.basename(code.main.path)) | _with_content(code.main.source)
    entry["sha256"] = code.sha256
    if code.imported:
        entry["modules"] = {module.relative_path: _with_content(module.source) for module in code.imported}
    return entry


def _with_content(content: bytes) -> Attachment:
    sha256 = hashlib.sha256(content).hexdigest()
    try:
        return Attachment(sha256=sha256, content=content.decode())
    except UnicodeDecodeError:
        return Attachment(sha256=sha256, content=base64.b64encode(content).decode(), encoding="base64")


def _content_of(file: Attachment) -> bytes:
    if "encoding" in file:
        return base64.b64decode(file["content"])
    return file["content"].encode()


def _write_recorded_copy(key: str, file: Attachment, folder: str) -> str:
    """Writes a recorded file and its modules into `folder`, and returns the config value that names the copy.

    For a function given as `package.module`, that is `FOLDER/package.module`: import this module from that folder.
    """
    modules = file.get("modules", {})
    for relative_path, module in modules.items():
        files.write(os.path.join(folder, relative_path), _content_of(module))
    name = os.path.basename(file["name"])
    path = os.path.join(folder, name)
    reference = path
    module_name = ""
    if modules:  # A function that imports none of the user's modules can run from a lone file.
        module_name = UserFunction(file["reference"], key).module_name
    if module_name:  # It was given as `package.module`, so it goes back to its place among the modules.
        reference = os.path.join(folder, module_name)
        stem = os.path.join(folder, *module_name.split("."))
        path = f"{stem}.py"
        if name == "__init__.py":
            path = os.path.join(stem, name)
    files.write(path, _content_of(file))
    function_suffix = re.search(r":\w+$", file["reference"])
    if key in FUNCTION_KEYS and function_suffix:
        return reference + function_suffix[0]
    return reference
