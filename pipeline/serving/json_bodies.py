"""Parses a request's JSON, and writes an answer's, in steps that hold up no other request for long."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...components.tables.csv.numbers import parse_decimal
from ...components.tables.options import MAX_COLUMNS
from .limits import RequestError

_MAX_DEPTH = 16
_MAX_CONTAINERS = 500_000  # Lists and objects. Each takes 30 times its text, and no other thread runs meanwhile.
_ALL_BUT_SIGNS = bytes(set(range(256)) - set(b'"[]{}:'))
# The hook lets other threads run after each object, which they can only while Python code does.
_DECODER = json.JSONDecoder(parse_float=parse_decimal, object_hook=lambda parsed: parsed)


def parse_json(body: bytes) -> Any:
    """Parses a body, or raises `RequestError`. It takes `NaN` and `Infinity`, as TF Serving does."""
    if body.count(b"[") + body.count(b"{") > _MAX_DEPTH or body.count(b":") > MAX_COLUMNS:
        _check_structure(body)
    try:
        return _DECODER.decode(body.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        problem = f"{error.msg} at line {error.lineno}, column {error.colno}"
        raise RequestError(400, f"The body is not JSON: {problem}.") from None
    except ValueError:
        raise RequestError(400, "The body is not JSON in UTF-8, or has a number of thousands of digits.") from None


def _check_structure(body: bytes) -> None:
    """Refuses too many keys, and lists and objects that are too many or too deep, without parsing."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    signs = np.frombuffer(unescaped.translate(None, _ALL_BUT_SIGNS), np.uint8)
    steps = np.isin(signs, list(b"[{")).astype(np.int8) - np.isin(signs, list(b"]}"))
    is_quoted = np.logical_xor.accumulate(signs == ord('"'))
    steps[is_quoted] = 0
    if np.cumsum(steps, dtype=np.int32).max(initial=0) > _MAX_DEPTH:
        raise RequestError(400, f"The JSON is nested more than {_MAX_DEPTH} deep.")
    if np.count_nonzero(steps > 0) > _MAX_CONTAINERS:
        raise RequestError(413, f"The JSON has over {_MAX_CONTAINERS:,} lists and objects. Send fewer rows.")
    colons_and_ends = signs[~is_quoted].tobytes().translate(None, b'"[]{')
    if b":" * (MAX_COLUMNS + 1) in colons_and_ends:
        raise RequestError(413, f"An object has over {MAX_COLUMNS:,} keys. Send only the model's columns.")


class EncodedList:
    """A list in an answer, which is kept as JSON while it grows. Python's objects would take several times as much."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []

    def extend(self, values: list[Any]) -> None:
        """Appends one value or more."""
        if self.pieces:
            self.pieces.append(b", ")
        self.pieces.append(json.dumps(values)[1:-1].encode())


def encode_json(document: Any) -> bytes:
    """What `json.dumps` gives, where a value of a dict may be an `EncodedList`."""
    return b"".join(_json_pieces(document))


def _json_pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, EncodedList):
        yield from (b"[", *value.pieces, b"]")
    elif isinstance(value, dict):
        yield b"{"
        for index, (key, item) in enumerate(value.items()):
            if index:
                yield b", "
            yield json.dumps(key).encode() + b": "
            yield from _json_pieces(item)
        yield b"}"
    else:
        yield json.dumps(value).encode()
