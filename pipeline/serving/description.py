"""The OpenAPI document, with one model's own columns and an example that it answers."""

from typing import Any
from urllib.parse import quote

from ...components.formats.preprocessing import Preprocessing
from ...components.formats.spreadsheet import csv_line
from ...components.models.given_rows import Columns
from ...components.models.predictor import as_objects, plain_values
from ...components.models.signatures import RAW_SIGNATURE
from ...components.records.features import Feature
from .limits import MOST_BYTES, MOST_ROWS
from .versions import Loaded

_TYPES = {
    "float": "number",
    "integer": "number",
    "boolean": "boolean",
    "text": "string",
    "date": "string",
    "time": "string",
}
_FORMATS = {"date": "An ISO 8601 date, with or without a time.", "time": "A time of day, like 10:30."}
_MOST_LISTED = 20
_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {name: {"type": "string"} for name in ("error", "column")}
    | {name: {"type": "integer"} for name in ("row", "line")},
}


def _json(schema: dict[str, Any], example: Any = None) -> dict[str, Any]:
    return {"application/json": {"schema": schema, **({} if example is None else {"example": example})}}


def _operation(summary: str, content: dict[str, Any], *statuses: int, **further: Any) -> dict[str, Any]:
    errors = {str(status): {"description": "Refused", "content": _json(_ERROR)} for status in (*statuses, 401)}
    return {"summary": summary, "responses": {"200": {"description": "Done", "content": content}, **errors}, **further}


def _cell(feature: Feature, fitted: Preprocessing) -> dict[str, Any]:
    if feature.name in fitted.lists:
        return {"type": ["array", "string", "null"], "items": {"type": ["string", "number", "null"]}}
    single: dict[str, Any] = {"type": [_TYPES[feature.type], "null"]}
    single |= {"description": _FORMATS[feature.type]} if feature.type in _FORMATS else {}
    known = [one.values for one in fitted.categories if one.feature == feature.name and feature.type == "text"]
    single |= {"examples": known[0][:_MOST_LISTED]} if known and known[0] else {}
    if not feature.shape or feature.columns:
        return single
    return {"type": ["array", "null"], "items": single, "minItems": feature.size, "maxItems": feature.size}


def _instance(loaded: Loaded, columns: Columns) -> dict[str, Any]:
    row = {}
    for name, info in loaded.signatures[RAW_SIGNATURE].inputs.items():
        values, is_text = columns[name], info.dtype == 7  # DT_STRING
        row[name] = plain_values((values.astype("S").astype(object) if is_text else values.astype(float))[:1], (0,))[0]
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in row.items()}


def describe(loaded: Loaded, name: str, has_token: bool) -> dict[str, Any]:
    predictor, fitted = loaded.predictor, loaded.predictor.model.fitted
    cells = {column: _cell(one, fitted) for one in fitted.inputs for column in one.columns or [one.name]}
    required = [column for column in cells if column not in fitted.optional]
    row = {"type": "object", "properties": cells, "required": required}
    explain = {"type": "integer", "minimum": 0, "maximum": 999_999, "description": "How many reasons to give."}
    rows = {"type": "array", "items": {"$ref": "#/components/schemas/Row"}, "maxItems": MOST_ROWS}
    asking = {"type": "object", "required": ["rows"], "properties": {"rows": rows, "explain": explain}}
    columns = predictor.reader.read([predictor.example])[0]
    answer = {"version": loaded.number, "run_id": loaded.run_id, **predictor.decision}
    with predictor.on_made_up_rows():
        answer |= {"predictions": as_objects(predictor.table(columns)), "warnings": []}
    fields = {"version": {"type": ["integer", "null"]}, "run_id": {"type": ["string", "null"]}}
    answered = {
        "type": "object",
        "properties": fields | {"predictions": {"type": "array", "items": {"type": "object"}}},
    }
    table = "\n".join(csv_line(map(str, side)) for side in (predictor.example, predictor.example.values()))
    body = _json(asking, {"rows": [predictor.example]}) | {"text/csv": {"schema": {"type": "string"}, "example": table}}
    instances = {"type": "array", "items": {"type": "object"}, "minItems": 1, "maxItems": MOST_ROWS}
    tensors = {"signature_name": {"type": "string"}, "instances": instances, "inputs": {"type": "object"}}
    as_tensors = _json({"type": "object", "properties": tensors}, {"instances": [_instance(loaded, columns)]})
    refusals, anything, model = (400, 408, 413, 415, 422, 503), _json({"type": "object"}), f"/v1/models/{quote(name)}"
    paths = {
        "/predict": {
            "post": _operation(
                f"Predicts for up to {MOST_ROWS:,} rows in up to {MOST_BYTES >> 20} MiB",
                _json(answered, answer),
                *refusals,
                parameters=[{"name": "explain", "in": "query", "schema": explain}],
                requestBody={"required": True, "content": body},
            )
        },
        f"{model}:predict": {
            "post": _operation(
                "Predicts as TF Serving", anything, *refusals, requestBody={"required": True, "content": as_tensors}
            )
        },
        model: {"get": _operation("The versions' status, as from TF Serving", anything, 503)},
        f"{model}/metadata": {"get": _operation("The signatures, as from TF Serving", anything, 503)},
        "/health": {"get": _operation("Whether it is serving", anything, security=[])},
        "/metrics": {"get": _operation("For Prometheus", {"text/plain": {"schema": {"type": "string"}}})},
    }
    token = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}} if has_token else {}
    return {
        "openapi": "3.1.0",
        "info": {"title": name, "version": str(loaded.number or loaded.run_id or 1)},
        "paths": paths,
        "components": {"schemas": {"Row": row}, **token},
        "security": [{"token": []}] * has_token,
    }
