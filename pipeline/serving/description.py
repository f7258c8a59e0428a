"""The OpenAPI document, with one model's own columns and an example that it answers."""

from typing import Any
from urllib.parse import quote

from ...components.formats.preprocessing import Preprocessing
from ...components.formats.spreadsheet import csv_line
from ...components.inference.example_row import shown_values
from ...components.inference.given_rows import InputColumns
from ...components.inference.placeholders import can_be_shown
from ...components.inference.predictor import as_json_rows, plain_values
from ...components.inference.signatures import RAW_SIGNATURE, output_name
from ...components.records.features import Feature
from ...components.validation.training import required_inputs
from .limits import MAX_BODY_BYTES, MAX_ROWS
from .versions import LoadedVersion

_TYPES = {
    "float": "number",
    "integer": "number",
    "boolean": "boolean",
    "text": "string",
    "date": "string",
    "time": "string",
}
_FORMATS = {"date": "An ISO 8601 date, with or without a time.", "time": "A time of day, like 10:30."}
_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {name: {"type": "string"} for name in ("error", "column")}
    | {name: {"type": "integer"} for name in ("row", "line")},
}


def _json(schema: dict[str, Any], example: Any = None) -> dict[str, Any]:
    return {"application/json": {"schema": schema, **({} if example is None else {"example": example})}}


def _list_of(kind: str) -> dict[str, Any]:
    return {"type": "array", "items": {"type": kind}}


def _operation(summary: str, content: dict[str, Any], *statuses: int, **further: Any) -> dict[str, Any]:
    errors = {str(status): {"description": "Refused", "content": _json(_ERROR)} for status in (*statuses, 401)}
    return {"summary": summary, "responses": {"200": {"description": "Done", "content": content}, **errors}, **further}


def _cell(feature: Feature, fitted: Preprocessing, shown: list[Any]) -> dict[str, Any]:
    if feature.name in fitted.lists:
        return {"type": ["array", "string", "null"], "items": {"type": ["string", "number", "null"]}}
    single: dict[str, Any] = {"type": [_TYPES[feature.type], "null"]}
    single |= {"description": _FORMATS[feature.type]} if feature.type in _FORMATS else {}
    if feature.type == "text" and shown:
        single["examples"] = shown
    if not feature.shape or feature.columns:
        return single
    return {"type": ["array", "null"], "items": single, "minItems": feature.size, "maxItems": feature.size}


def _instance(loaded: LoadedVersion, columns: InputColumns) -> dict[str, Any]:
    row = {}
    for name, info in loaded.signatures[RAW_SIGNATURE].inputs.items():
        values, is_text = columns[name], info.dtype == 7  # DT_STRING
        row[name] = plain_values((values.astype("S").astype(object) if is_text else values.astype(float))[:1], (0,))[0]
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in row.items()}


def _csv_cell(name: str, value: Any, columns: InputColumns, fitted: Preprocessing) -> str:
    return columns[name][0].decode() if name in fitted.lists and name in columns else str(value)


def _answer_without_classes(fitted: Preprocessing) -> dict[str, Any]:
    """The columns of a prediction, with a placeholder in place of each label's classes."""
    answer = dict[str, Any]()
    for label in fitted.labels:
        prediction, probability = (output_name(kind, label, fitted.labels) for kind in ("prediction", "probability"))
        answer |= {prediction: "CLASS", f"{probability}_CLASS": 0.5} if label.classes else {prediction: 0.0}
    return answer


def describe(loaded: LoadedVersion, name: str, has_token: bool) -> dict[str, Any]:
    predictor, fitted = loaded.predictor, loaded.predictor.model.fitted
    cells, shown = dict[str, Any](), shown_values(fitted)
    for feature in required_inputs(fitted):
        cells |= dict.fromkeys(feature.columns or [feature.name], _cell(feature, fitted, shown.get(feature.name, [])))
    row = {"type": "object", "properties": cells, "required": list(cells)}
    explain = {"type": "integer", "minimum": 0, "maximum": 999_999, "description": "How many reasons to give."}
    rows = {"type": "array", "items": {"$ref": "#/components/schemas/Row"}, "maxItems": MAX_ROWS}
    asking = {"type": "object", "required": ["rows"], "properties": {"rows": rows, "explain": explain}}
    columns = predictor.reader.read([predictor.example])[0]
    answer: dict[str, Any] = {"version": loaded.number, "run_id": loaded.run_id}
    if all(can_be_shown(label.feature.name, label.classes) for label in fitted.labels if label.classes):
        answer |= predictor.decision
        with predictor.on_made_up_rows():
            answer["predictions"] = as_json_rows(predictor.table(columns))
    else:
        answer["predictions"] = [_answer_without_classes(fitted)]
    answer["warnings"] = []
    fields = {"version": {"type": ["integer", "null"]}, "run_id": {"type": ["string", "null"]}}
    answered = {
        "type": "object",
        "properties": fields | {"predictions": _list_of("object"), "warnings": _list_of("string")},
    }
    spelled = [_csv_cell(column, value, columns, fitted) for column, value in predictor.example.items()]
    table = f"{csv_line(predictor.example)}\n{csv_line(spelled)}"
    body = _json(asking, {"rows": [predictor.example]}) | {"text/csv": {"schema": {"type": "string"}, "example": table}}
    instances = {"type": "array", "items": {"type": "object"}, "minItems": 1, "maxItems": MAX_ROWS}
    tensors = {"signature_name": {"type": "string"}, "instances": instances, "inputs": {"type": "object"}}
    as_tensors = _json({"type": "object", "properties": tensors}, {"instances": [_instance(loaded, columns)]})
    refusals, anything, model = (400, 408, 413, 415, 422, 503), _json({"type": "object"}), f"/v1/models/{quote(name)}"
    paths = {
        "/predict": {
            "post": _operation(
                f"Predicts for up to {MAX_ROWS:,} rows in up to {MAX_BODY_BYTES >> 20} MiB",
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
