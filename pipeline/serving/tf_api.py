"""TF Serving's REST API: status, metadata and `:predict`. It takes values as TF Serving does, so clients can move."""

import base64
import binascii
import functools
import re
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import json_format

from ...components.inference.given_rows import InputColumns, RowError
from ...components.inference.given_values import shown
from ...components.inference.predictor import plain_values
from ...components.inference.refused_row import refused_row
from ...components.inference.signatures import EXAMPLE_SIGNATURES, RAW_SIGNATURE
from ...components.system.wording import format_list
from .batching import Batcher
from .limits import RequestError, aside_if_large, check_rows, parse_json
from .versions import LoadedVersion, ModelSource, blank

_PATH = re.compile(
    r"(?is)(?P<name>[^/:]+)(/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?(?P<end>/metadata|:\w+)?"
)
_ENDS = {"GET": ("", "/metadata"), "POST": (":predict", ":classify", ":regress")}


async def respond(method: str, path: str, body: bytes, source: ModelSource, batcher: Batcher) -> dict[str, Any]:
    """`path` is what follows `/v1/models/`."""
    loaded, asked = source.current, _PATH.fullmatch(path)
    if not asked or (end := (asked["end"] or "").lower()) not in _ENDS.get(method, ()):
        raise RequestError(400, f"Malformed request: {method} /v1/models/{path[:200]}")
    if asked["label"]:
        raise RequestError(400, f"Unrecognized servable version label: {asked['label'][:200]}")
    number, wanted = loaded.number or 1, asked["version"] and int(asked["version"])
    known = {**dict.fromkeys(source.ended * (not end), "END"), number: "AVAILABLE"}
    if asked["name"] != source.name or (asked["version"] and wanted not in known):
        which = f"Specific({asked['name'][:200]}, {wanted})" if asked["version"] else f"Latest({asked['name'][:200]})"
        raise RequestError(
            404, f"Servable not found for request: {which}. This server has version {number} of {source.name}."
        )
    if not end:
        status, shown_versions = (
            {"error_code": "OK", "error_message": ""},
            [wanted] if asked["version"] else sorted(known),
        )
        states = [{"version": str(one), "state": known[one], "status": status} for one in shown_versions[::-1]]  # type: ignore[index]
        return {"model_version_status": states}
    if end == "/metadata":
        signatures = {name: _described(signature) for name, signature in loaded.signatures.items()}
        spec = {"name": source.name, "signature_name": "", "version": str(number)}
        return {"model_spec": spec, "metadata": {"signature_def": {"signature_def": signatures}}}
    if end != ":predict":
        raise RequestError(400, f"The model has no signature for {end}. Use :predict.")
    signature, columns, by_rows = await aside_if_large(len(body), lambda: _parse(body, loaded))
    answers = await batcher.answer((loaded, signature), functools.partial(_answers, loaded, signature), columns)
    outputs = list(loaded.signatures[signature].outputs)
    if by_rows:
        return {"predictions": answers if outputs[1:] else [answer[outputs[0]] for answer in answers]}
    by_name = {name: [answer[name] for answer in answers] for name in outputs}
    return {"outputs": by_name if outputs[1:] else by_name[outputs[0]]}


def _described(signature: Any) -> dict[str, Any]:
    """TF Serving prints the fields that have their defaults too."""

    def tensor(info: Any) -> dict[str, Any]:
        shape = {"dim": [{"size": str(one.size), "name": one.name} for one in info.tensor_shape.dim]}
        found = json_format.MessageToDict(info, preserving_proto_field_name=True)
        return (
            {"dtype": "DT_INVALID"} | found | {"tensor_shape": shape | {"unknown_rank": info.tensor_shape.unknown_rank}}
        )

    sides = {
        side: {name: tensor(info) for name, info in getattr(signature, side).items()} for side in ("inputs", "outputs")
    }
    return {**sides, "method_name": signature.method_name, "defaults": {}}


def _parse(body: bytes, loaded: LoadedVersion) -> tuple[str, InputColumns, bool]:
    """The signature, its inputs, and whether they came by rows."""
    if not isinstance(document := parse_json(body), dict):
        raise RequestError(400, "The JSON should be an object, with `instances` or `inputs`.")
    name = document.get("signature_name", "")
    if not isinstance(name, str) or (name := name or RAW_SIGNATURE) not in loaded.answering:
        choices = format_list(loaded.answering)
        raise RequestError(
            400, f"Serving signature name: {shown(name)} not found in signature def. There are {choices}."
        )
    if ("instances" in document) == ("inputs" in document):
        raise RequestError(400, "The JSON should have one of the keys 'instances' and 'inputs'.")
    inputs = loaded.signatures[name].inputs
    required = [key for key in inputs if name in EXAMPLE_SIGNATURES or key in loaded.required]
    given = _by_columns(document["instances"], required) if "instances" in document else document["inputs"]
    if not _is_object(given):
        if len(required) > 1:
            raise RequestError(400, f"'inputs' should be an object with a list for each of {format_list(required)}.")
        given = dict.fromkeys(required, given)
    for key in required:
        if not isinstance(given.get(key), list) or len(given[key]) != len(given[required[0]]):
            raise RowError("'inputs' should have a list for it, with a value for each row.", None, key)
        check_rows(len(given[key]))
    columns = {key: _tensor(given[key], key, inputs[key]) for key in required}
    columns |= {key: blank(inputs[key], len(given[required[0]])) for key in inputs if key not in columns}
    return loaded.answering[name], columns, "instances" in document


def _is_object(value: Any) -> bool:
    return isinstance(value, dict) and not (len(value) == 1 and isinstance(value.get("b64"), str))


def _by_columns(instances: Any, names: list[str]) -> Any:
    if not isinstance(instances, list) or not instances:
        raise RequestError(400, "'instances' should be a list of one row or more.")
    check_rows(len(instances))
    if len(names) == 1 and not _is_object(instances[0]):
        return instances
    for at, row in enumerate(instances):
        if not _is_object(row):
            raise RowError(f"it should be an object with the keys {format_list(names)}.", at)
        for name in names:
            if name not in row:
                raise RowError('the model needs this column. Send NaN or "" where it is unknown.', at, name)
    return {name: [row[name] for row in instances] for name in names}


def _tensor(values: list[Any], name: str, info: Any) -> np.ndarray:
    dtype, shape, flat = tf.as_dtype(info.dtype), [axis.size for axis in info.tensor_shape.dim[1:]], list[Any]()
    for at, value in enumerate(values):
        items = [value]
        for size in shape:
            if not all(isinstance(item, list) and len(item) == size for item in items):
                raise RowError(f"it should be a list with the shape {shape}.", at, name)
            items = [inner for item in items for inner in item]
        try:
            flat += map(_string if dtype == tf.string else _number, items)
        except ValueError as error:
            raise RowError(f"{error}.", at, name) from None
    with np.errstate(over="ignore"):
        return np.array(flat, dtype.as_numpy_dtype).reshape(len(values), *shape)


def _number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or (isinstance(value, int) and abs(value) > 1e308):
        raise ValueError(f"{shown(value)} is not a number. Send NaN for a missing one, and 1 or 0 for a boolean")
    return float(value)


def _string(value: Any) -> bytes:
    try:
        if isinstance(value, dict) and not _is_object(value):
            return base64.b64decode(value["b64"] + "=" * (-len(value["b64"]) % 4), validate=True)
        if isinstance(value, str):
            return value.encode()
    except (binascii.Error, UnicodeError):
        raise ValueError("it is neither valid Unicode nor valid base64") from None
    raise ValueError(f'{shown(value)} is not a string. Send "" for a missing one')


def _answers(loaded: LoadedVersion, signature: str, columns: InputColumns) -> list[Any]:
    try:
        outputs = loaded.predictor.model.ask(columns, signature)
    except tf.errors.InvalidArgumentError as error:
        raise refused_row(loaded.predictor.model, signature, columns, error) from None
    if signature not in EXAMPLE_SIGNATURES:
        loaded.counts.add(columns)
    decoded = np.vectorize(lambda cell: cell.decode(errors="replace"), [object])
    lists = [plain_values(decoded(one) if one.dtype == object else one, ()) for one in outputs.values()]
    return [dict(zip(outputs, row, strict=True)) for row in zip(*lists, strict=True)]
