"""Says in words how two nested documents differ, and why a step's key is not what it was."""

import json
from collections.abc import Mapping
from typing import Any

from ..components.errors import listing


def flattened(document: Any, prefix: str = "") -> dict[str, Any]:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`."""
    if not isinstance(document, Mapping):
        return {prefix: document}
    parts = (flattened(value, f"{prefix}.{key}" if prefix else key) for key, value in document.items())
    return {key: value for part in parts for key, value in part.items()}


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, list[Any]]:
    """By dotted key, the two values where they differ. A missing one is None."""
    old, new = flattened(before), flattened(after)
    return {key: [old.get(key), new.get(key)] for key in {**old, **new} if old.get(key) != new.get(key)}


def spelled(value: Any) -> str:
    text = "unset" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:12] if len(text) == 64 and text.isalnum() else text


def why_changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    """Compares what two keys were made of: `inputs`, `config`, `attached`, `data`, `versions` and `identity`."""
    reasons = []
    if before["data"] != after["data"]:
        reasons.append("the data changed")
    reasons += [f"the file of {key} changed" for key in differences(before["attached"], after["attached"])]
    # Of the keys that differ between the runs, those count whose name occurs in what this step reads.
    own = differences({"": _opened(before["identity"])}, {"": _opened(after["identity"])})
    read = {part for key in own for part in key.split(".")}
    for key, (old, new) in differences(before["config"], after["config"]).items():
        if key.split(".")[-1] in read:
            reasons.append(f"{key} went from {spelled(old)} to {spelled(new)}")
    if read and not reasons:
        reasons.append("its settings changed")
    if inputs := list(differences(before["inputs"], after["inputs"])):
        reasons.append(f"its input{'s' * (len(inputs) > 1)} {listing(inputs)} changed")
    for name, (old, new) in differences(before["versions"], after["versions"]).items():
        reasons.append("Rowmill's code changed" if name == "code" else f"{name} went from {old} to {new}")
    return "; ".join(reasons[:6]) + (f"; and {len(reasons) - 6} more" if len(reasons) > 6 else "")


def _opened(identity: Any) -> Any:
    """Execution properties hold the config's sections as JSON."""
    if isinstance(identity, Mapping):
        return {key: _opened(value) for key, value in identity.items()}
    return json.loads(identity) if isinstance(identity, str) and identity.startswith(('{"', "{}")) else identity
