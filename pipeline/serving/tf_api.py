"""TF Serving's REST API: status, metadata and `:predict`. It takes values as TF Serving does, so clients can move."""

import base64
import binascii
import functools
import math
import re
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from google.protobuf import json_format

from ...components.inference.batches import SizedBatch
from ...components.inference.given_rows import InputColumns, RowError
from ...components.inference.given_values import describe_value
from ...components.inference.predictor import shortest_decimals
from ...components.inference.refused_row import refused_row
from ...components.inference.signatures import EXAMPLE_SIGNATURES, RAW_SIGNATURE
from ...components.system.wording import format_list
from ...components.tables.csv.cells import FLOAT32_OVERFLOW
from .batching import Batcher
from .json_bodies import EncodedList, parse_json
from .limits import Admission, RequestError
from .versions import LoadedVersion, ModelSource, missing_values

_PATH = re.compile(
    r"(?is)(?P<name>[^/:]+)(/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?(?P<action>/metadata|:\w+)?"
)
_ACTIONS_BY_METHOD = {"GET": ("", "/metadata"), "POST": (":predict", ":classify", ":regress")}
_decode = np.vectorize(lambda cell: cell.decode(errors="replace"), [object])


class _PredictRequest(NamedTuple):
    signature: str  # The one to call.
    batches: list[SizedBatch]
    is_by_rows: bool  # It came as `instances`, and not as `inputs`. The reply has the same form.


async def respond(source: ModelSource, batcher: Batcher, admission: Admission, body: bytes) -> dict[str, Any]:
    """The reply to a request below `/v1/models/`. Raises `RequestError`, `RowmillError` or `ClientDisconnect`."""
    loaded = source.current
    method = admission.request.method
    path = admission.request.path_params["rest"]
    match = _PATH.fullmatch(path)
    if not match or (match["action"] or "").lower() not in _ACTIONS_BY_METHOD.get(method, ()):
        raise RequestError(400, f"Malformed request: {method} /v1/models/{path[:200]}")
    if match["label"]:
        raise RequestError(400, f"Unrecognized servable version label: {match['label'][:200]}")
    action = (match["action"] or "").lower()
    version = int(match["version"]) if match["version"] else None

    serving = loaded.number or 1
    states: dict[int, str] = {}
    if not action:  # Only the status knows the versions that have ended.
        states = dict.fromkeys(source.ended, "END")
    states[serving] = "AVAILABLE"
    if match["name"] != source.name or (version is not None and version not in states):
        servable = _describe_servable(match["name"][:200], version)
        hint = f"This server has version {serving} of {source.name}."
        raise RequestError(404, f"Servable not found for request: {servable}. {hint}")

    if not action:
        return _status(states, version)
    if action == "/metadata":
        signatures = {name: _describe_signature(signature) for name, signature in loaded.signatures.items()}
        spec = {"name": source.name, "signature_name": "", "version": str(serving)}
        return {"model_spec": spec, "metadata": {"signature_def": {"signature_def": signatures}}}
    if action != ":predict":
        raise RequestError(400, f"The model has no signature for {action}. Use :predict.")
    return await _predict(body, loaded, batcher, admission)


def _describe_servable(name: str, version: int | None) -> str:
    if version is None:
        return f"Latest({name})"
    return f"Specific({name}, {version})"


def _status(states: dict[int, str], version: int | None) -> dict[str, Any]:
    """The state of one `version`, or else of all, the highest first."""
    numbers = sorted(states, reverse=True)
    if version is not None:
        numbers = [version]
    no_error = {"error_code": "OK", "error_message": ""}
    statuses = [{"version": str(number), "state": states[number], "status": no_error} for number in numbers]
    return {"model_version_status": statuses}


def _describe_signature(signature: Any) -> dict[str, Any]:
    return {
        "inputs": {name: _describe_tensor(info) for name, info in signature.inputs.items()},
        "outputs": {name: _describe_tensor(info) for name, info in signature.outputs.items()},
        "method_name": signature.method_name,
        "defaults": {},
    }


def _describe_tensor(info: Any) -> dict[str, Any]:
    """A `TensorInfo` as JSON. TF Serving prints the fields that have their defaults too."""
    shape = {
        "dim": [{"size": str(axis.size), "name": axis.name} for axis in info.tensor_shape.dim],
        "unknown_rank": info.tensor_shape.unknown_rank,
    }
    fields = json_format.MessageToDict(info, preserving_proto_field_name=True)
    return {"dtype": "DT_INVALID", **fields, "tensor_shape": shape}


async def _predict(body: bytes, loaded: LoadedVersion, batcher: Batcher, admission: Admission) -> dict[str, Any]:
    request = await admission.parse(len(body), lambda: _parse_request(body, loaded))
    loaded.costs.admit(admission, request.batches)
    call = functools.partial(_call_signature, loaded, request.signature)
    results = batcher.results((loaded, request.signature), call, request.batches, admission)
    outputs = {name: EncodedList() for name in loaded.signatures[request.signature].outputs}
    if request.is_by_rows and len(outputs) > 1:
        predictions = EncodedList()
        async for rows in results:
            predictions.extend(rows)
        return {"predictions": predictions}

    async for rows in results:
        for name, values in outputs.items():
            values.extend([row[name] for row in rows])
    if len(outputs) > 1:
        return {"outputs": outputs}
    (values,) = outputs.values()  # TF Serving leaves the name of a lone output out.
    key = "predictions" if request.is_by_rows else "outputs"
    return {key: values}


def _parse_request(body: bytes, loaded: LoadedVersion) -> _PredictRequest:
    document = parse_json(body)
    if not isinstance(document, dict):
        raise RequestError(400, "The JSON should be an object, with `instances` or `inputs`.")
    name = document.get("signature_name", "")
    if name == "":
        name = RAW_SIGNATURE
    if not isinstance(name, str) or name not in loaded.called_signatures:
        problem = f"Serving signature name: {describe_value(name)} not found in signature def"
        raise RequestError(400, f"{problem}. There are {format_list(loaded.called_signatures)}.")
    is_by_rows = "instances" in document
    if is_by_rows == ("inputs" in document):
        raise RequestError(400, "The JSON should have one of the keys 'instances' and 'inputs'.")

    inputs = loaded.signatures[name].inputs
    required = [key for key in inputs if name in EXAMPLE_SIGNATURES or key in loaded.required]
    if is_by_rows:
        given = _columns_from_instances(document["instances"], required)
    else:
        given = _columns_from_inputs(document["inputs"], required)
    rows = len(given[required[0]])
    loaded.costs.check_rows(rows)
    columns = {key: _to_array(given[key], key, inputs[key]) for key in required}
    columns |= {key: missing_values(inputs[key], rows) for key in inputs if key not in columns}
    return _PredictRequest(loaded.called_signatures[name], loaded.costs.split(columns), is_by_rows)


def _is_object(value: Any) -> bool:
    """Whether it is a JSON object other than `{"b64": "..."}`, which stands for bytes."""
    return isinstance(value, dict) and not (len(value) == 1 and isinstance(value.get("b64"), str))


def _columns_from_instances(instances: Any, names: list[str]) -> dict[str, list[Any]]:
    """The values of each of the inputs `names`. With one input, a row may be its bare value."""
    if not isinstance(instances, list) or not instances:
        raise RequestError(400, "'instances' should be a list of one row or more.")
    if len(names) == 1 and not _is_object(instances[0]):
        return {names[0]: instances}
    for index, row in enumerate(instances):
        if not _is_object(row):
            raise RowError(f"it should be an object with the keys {format_list(names)}.", index)
        for name in names:
            if name not in row:
                raise RowError('the model needs this column. Send NaN or "" where it is unknown.', index, name)
    return {name: [row[name] for row in instances] for name in names}


def _columns_from_inputs(inputs: Any, names: list[str]) -> dict[str, list[Any]]:
    """Checks that there is a list of one length for each of the inputs `names`. With one input, it may come bare."""
    if not _is_object(inputs):
        if len(names) > 1:
            raise RequestError(400, f"'inputs' should be an object with a list for each of {format_list(names)}.")
        inputs = dict.fromkeys(names, inputs)
    for name in names:
        if not isinstance(inputs.get(name), list) or len(inputs[name]) != len(inputs[names[0]]):
            raise RowError("'inputs' should have a list for it, with a value for each row.", None, name)
    return inputs


def _to_array(values: list[Any], name: str, info: Any) -> np.ndarray:
    """A value for each row, as an array of the dtype and the shape in the `TensorInfo`."""
    dtype = tf.as_dtype(info.dtype)
    shape = [axis.size for axis in info.tensor_shape.dim[1:]]
    read = _read_string if dtype == tf.string else _read_number
    flat: list[Any] = []
    for index, value in enumerate(values):
        items = [value]
        for size in shape:
            if not all(isinstance(item, list) and len(item) == size for item in items):
                raise RowError(f"it should be a list with the shape {shape}.", index, name)
            items = [inner for item in items for inner in item]
        try:
            flat += map(read, items)
        except ValueError as error:
            raise RowError(f"{error}.", index, name) from None
    return np.array(flat, dtype.as_numpy_dtype).reshape(len(values), *shape)


def _read_number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        remedy = "Send NaN for a missing one, and 1 or 0 for a boolean"
        raise ValueError(f"{describe_value(value)} is not a number. {remedy}")
    if FLOAT32_OVERFLOW <= abs(value) < math.inf:
        raise ValueError(f"{describe_value(value)} is too large for a float32")
    return float(value)


def _read_string(value: Any) -> bytes:
    try:
        if isinstance(value, dict) and not _is_object(value):
            padding = "=" * (-len(value["b64"]) % 4)
            return base64.b64decode(value["b64"] + padding, validate=True)
        if isinstance(value, str):
            return value.encode()
    except (binascii.Error, UnicodeError):
        raise ValueError("it is neither valid Unicode nor valid base64") from None
    raise ValueError(f'{describe_value(value)} is not a string. Send "" for a missing one')


def _call_signature(loaded: LoadedVersion, signature: str, columns: InputColumns) -> list[Any]:
    """For each row, its outputs by name in JSON's types. NaN and infinity stay, as in TF Serving."""
    model = loaded.predictor.model
    try:
        outputs = model.call_signature(columns, signature)
    except tf.errors.InvalidArgumentError as error:
        raise refused_row(model, signature, columns, error) from None
    if signature not in EXAMPLE_SIGNATURES:
        loaded.value_counter.add(columns)
    lists = []
    for values in outputs.values():
        if values.dtype == object:
            values = _decode(values)
        lists.append(shortest_decimals(values).tolist())
    return [dict(zip(outputs, row, strict=True)) for row in zip(*lists, strict=True)]
