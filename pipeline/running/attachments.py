"""The files that a config names besides the data. A run records them, and can restore those that have changed."""

import base64
import hashlib
import os
import re

from ...components.executors.user_code import UserFunction
from ...components.system import files
from ...components.system.errors import ConfigError
from ..config.checking import changed
from ..config.sections import Config
from ..config.settings import Settings, value_at
from ..config.steps import FUNCTIONS, READERS, START_FROM, reads
from ..store.record import Attachment, Run


def attached_files(document: Settings, step: str | None = None) -> dict[str, Attachment]:
    """All of them, or those that `step` reads."""
    named = {key: value_at(document, key) for key in READERS if not step or reads(step, key)}
    return {key: attachment(key, reference) for key, reference in named.items() if reference}


def attachment(key: str, reference: str) -> Attachment:
    path = UserFunction(reference, key).path if key in FUNCTIONS else reference
    if key == START_FROM and files.exists(inside := os.path.join(path, "weights.csv")):
        path = inside
    if not files.is_file(path):
        raise ConfigError(f"{key}: there is no file {path}. Check the path.")
    if key == START_FROM:  # Weights may be large, and so are not copied.
        beside = (os.path.join(os.path.dirname(path), name) for name in ("manifest.json", "preprocessing.csv"))
        hashes = {os.path.basename(other): files.sha256(other) for other in beside if files.exists(other)}
        return {"reference": reference, "sha256": files.sha256(path), "beside": hashes}
    content = files.read(path)
    entry = Attachment(reference=reference, sha256=hashlib.sha256(content).hexdigest(), name=os.path.basename(path))
    try:
        return entry | {"content": content.decode()}
    except UnicodeDecodeError:
        return entry | {"content": base64.b64encode(content).decode(), "encoding": "base64"}


def is_unchanged(key: str, recorded: Attachment, reference: str | None = None) -> bool:
    """Whether the file that was recorded, or the one at `reference`, has the recorded bytes."""
    try:
        found = attachment(key, reference or recorded["reference"])
    except (ConfigError, OSError):
        return False
    return all(found.get(name) == recorded.get(name) for name in ("sha256", "beside"))


def with_recorded_files(config: Config, run: Run, scratch: str) -> Config:
    """The config, reading the files that the run has recorded. Any that are not as recorded are put in `scratch`."""
    references: Settings = {START_FROM: None}  # A RUN there may have stood for no run.
    references |= {key: file["reference"] for key, file in run.attached.items()}
    for key, file in run.attached.items():
        if "content" in file and not is_unchanged(key, file):
            path = os.path.join(scratch, key, os.path.basename(file["name"]))
            files.write(path, base64.b64decode(file["content"]) if "encoding" in file else file["content"].encode())
            function = re.search(r":\w+$", file["reference"]) if key in FUNCTIONS else None
            references[key] = path + (function[0] if function else "")
    return changed(config, references)
