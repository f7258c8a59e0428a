"""The OpenAPI document, with one model's own columns and an example that it can predict."""

from typing import Any
from urllib.parse import quote

import numpy as np
import tensorflow as tf

from ...components.formats.preprocessing import FittedLabel, Preprocessing
from ...components.formats.spreadsheet import csv_line
from ...components.inference.example_row import shown_values
from ...components.inference.given_rows import InputColumns
from ...components.inference.placeholders import can_be_shown
from ...components.inference.predictor import as_json_rows, json_values
from ...components.inference.signatures import RAW_SIGNATURE, output_name
from ...components.records.features import Feature
from ...components.validation.training import required_inputs
from .limits import MAX_BODY_BYTES
from .row_costs import MAX_ROWS
from .versions import LoadedVersion

_Schema = dict[str, Any]

_JSON_TYPES = {
    "float": "number",
    "integer": "number",
    "boolean": "boolean",
    "text": "string",
    "date": "string",
    "time": "string",
}
_TYPE_DESCRIPTIONS = {"date": "An ISO 8601 date, with or without a time.", "time": "A time of day, like 10:30."}
_PREDICT_STATUSES = (400, 408, 413, 415, 422, 503)

_ERROR: _Schema = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {"type": "string"},
        "column": {"type": "string"},
        "row": {"type": "integer"},
        "line": {"type": "integer"},
    },
}
_EXPLAIN: _Schema = {"type": "integer", "minimum": 0, "maximum": 999_999, "description": "How many reasons to give."}
_PREDICT_REQUEST: _Schema = {
    "type": "object",
    "required": ["rows"],
    "properties": {
        "rows": {"type": "array", "items": {"$ref": "#/components/schemas/Row"}, "maxItems": MAX_ROWS},
        "explain": _EXPLAIN,
    },
}
_PREDICT_REPLY: _Schema = {
    "type": "object",
    "properties": {
        "version": {"type": ["integer", "null"]},
        "run_id": {"type": ["string", "null"]},
        "predictions": {"type": "array", "items": {"type": "object"}},
        "warnings": {"type": "array", "items": {"type": "string"}},
    },
}
_TF_SERVING_REQUEST: _Schema = {
    "type": "object",
    "properties": {
        "signature_name": {"type": "string"},
        "instances": {"type": "array", "items": {"type": "object"}, "minItems": 1, "maxItems": MAX_ROWS},
        "inputs": {"type": "object"},
    },
}
_ANY_OBJECT = {"application/json": {"schema": {"type": "object"}}}


def openapi_document(loaded: LoadedVersion, name: str, has_token: bool) -> dict[str, Any]:
    """The OpenAPI 3.1 description of a server that serves this version as the model `name`."""
    columns, _ = loaded.predictor.reader.read([loaded.predictor.example])
    model = f"/v1/models/{quote(name)}"
    document: dict[str, Any] = {
        "openapi": "3.1.0",
        "info": {"title": name, "version": str(loaded.number or loaded.run_id or 1)},
        "paths": {
            "/predict": {"post": _predict_operation(loaded, columns)},
            f"{model}:predict": {"post": _tf_serving_operation(loaded, columns)},
            model: {"get": _operation("The versions' status, as from TF Serving", _ANY_OBJECT, 503)},
            f"{model}/metadata": {"get": _operation("The signatures, as from TF Serving", _ANY_OBJECT, 503)},
            "/health": {"get": _operation("Whether it is serving", _ANY_OBJECT) | {"security": []}},
            "/metrics": {"get": _operation("For Prometheus", {"text/plain": {"schema": {"type": "string"}}})},
        },
        "components": {"schemas": {"Row": _row_schema(loaded.predictor.model.fitted)}},
        "security": [],
    }
    if has_token:
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
    return document


def _operation(summary: str, reply: dict[str, Any], *error_statuses: int) -> dict[str, Any]:
    responses = {"200": {"description": "Done", "content": reply}}
    for status in (*error_statuses, 401):
        responses[str(status)] = {"description": "Refused", "content": {"application/json": {"schema": _ERROR}}}
    return {"summary": summary, "responses": responses}


def _json_content(schema: _Schema, example: Any) -> dict[str, Any]:
    return {"application/json": {"schema": schema, "example": example}}


def _predict_operation(loaded: LoadedVersion, columns: InputColumns) -> dict[str, Any]:
    """`columns` is the example row as the model takes it, here and below."""
    summary = f"Predicts for up to {loaded.costs.max_rows():,} rows in up to {MAX_BODY_BYTES >> 20} MiB"
    reply = _json_content(_PREDICT_REPLY, _example_reply(loaded, columns))
    body = _json_content(_PREDICT_REQUEST, {"rows": [loaded.predictor.example]})
    body["text/csv"] = {"schema": {"type": "string"}, "example": _example_csv(loaded, columns)}
    return _operation(summary, reply, *_PREDICT_STATUSES) | {
        "parameters": [{"name": "explain", "in": "query", "schema": _EXPLAIN}],
        "requestBody": {"required": True, "content": body},
    }


def _tf_serving_operation(loaded: LoadedVersion, columns: InputColumns) -> dict[str, Any]:
    instance = {}
    for name, info in loaded.signatures[RAW_SIGNATURE].inputs.items():
        if info.dtype == tf.string.as_datatype_enum:
            instance[name] = np.char.decode(columns[name].astype("S"), "utf-8").tolist()[0]
        else:
            instance[name] = json_values(columns[name].astype(float), not_finite=0)[0]
    body = _json_content(_TF_SERVING_REQUEST, {"instances": [instance]})
    operation = _operation("Predicts as TF Serving", _ANY_OBJECT, *_PREDICT_STATUSES)
    return operation | {"requestBody": {"required": True, "content": body}}


def _row_schema(fitted: Preprocessing) -> _Schema:
    shown = shown_values(fitted)
    cells = {}
    for feature in required_inputs(fitted):
        for name in feature.columns or [feature.name]:
            cells[name] = _cell_schema(feature, fitted, shown.get(feature.name, []))
    return {"type": "object", "properties": cells, "required": list(cells)}


def _cell_schema(feature: Feature, fitted: Preprocessing, examples: list[Any]) -> _Schema:
    if feature.name in fitted.lists:
        return {"type": ["array", "string", "null"], "items": {"type": ["string", "number", "null"]}}
    scalar: _Schema = {"type": [_JSON_TYPES[feature.type], "null"]}
    if feature.type in _TYPE_DESCRIPTIONS:
        scalar["description"] = _TYPE_DESCRIPTIONS[feature.type]
    if feature.type == "text" and examples:
        scalar["examples"] = examples
    if not feature.shape or feature.columns:
        return scalar
    return {"type": ["array", "null"], "items": scalar, "minItems": feature.size, "maxItems": feature.size}


def _example_csv(loaded: LoadedVersion, columns: InputColumns) -> str:
    cells = {name: str(value) for name, value in loaded.predictor.example.items()}
    for name in loaded.predictor.model.fitted.lists:
        if name in cells and name in columns:  # A list is written as in training.
            cells[name] = columns[name][0].decode()
    return f"{csv_line(list(cells))}\n{csv_line(list(cells.values()))}"


def _example_reply(loaded: LoadedVersion, columns: InputColumns) -> dict[str, Any]:
    """The model's own reply to the example row, unless its classes may not be shown."""
    predictor = loaded.predictor
    labels = predictor.model.fitted.labels
    reply: dict[str, Any] = {"version": loaded.number, "run_id": loaded.run_id}
    if all(can_be_shown(label.feature.name, label.classes) for label in labels if label.classes):
        reply |= predictor.decision
        with predictor.ignoring_user_errors():
            reply["predictions"] = as_json_rows(predictor.table(columns))
    else:
        reply["predictions"] = [_prediction_without_classes(labels)]
    reply["warnings"] = []
    return reply


def _prediction_without_classes(labels: list[FittedLabel]) -> dict[str, Any]:
    """The columns of a prediction, with a placeholder in place of each label's classes."""
    prediction: dict[str, Any] = {}
    for label in labels:
        name = output_name("prediction", label, labels)
        if label.classes:
            prediction[name] = "CLASS"
            prediction[f"{output_name('probability', label, labels)}_CLASS"] = 0.5
        else:
            prediction[name] = 0.0
    return prediction
