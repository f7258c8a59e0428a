"""What a request may hold, and reading its body within that."""

import asyncio
import json
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from fastapi import Request

MAX_BODY_BYTES, MAX_ROWS, MOST_DEPTH, MOST_BODY_SECONDS = 8 << 20, 10_000, 16, 30
MAX_REQUESTS, MOST_HELD_BYTES, MOST_WAITING_ROWS = 256, 64 << 20, 300_000  # At one time. Beyond them comes a 503.
_SMALL_BYTES = 1 << 14
Result = TypeVar("Result")


class RequestError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


OVERLOADED = 503, "The server has more requests than it can answer. Try again in a second."


class BodyReader:
    """Reads requests' bodies, and holds the bytes of all that are being answered to a limit."""

    def __init__(self) -> None:
        self.held = 0

    async def read(self, request: Request) -> bytes:
        too_large = RequestError(
            413, f"The body is over {MAX_BODY_BYTES >> 20} MiB. Send fewer rows, or use `rowmill predict`."
        )
        if (length := request.headers.get("content-length", "")).isdecimal() and int(length[:19]) > MAX_BODY_BYTES:
            raise too_large
        if request.headers.get("content-encoding", "identity") != "identity":
            raise RequestError(415, "The body may not be compressed. Send it as it is.")
        body, pieces = bytearray(), request.stream()
        deadline = asyncio.get_running_loop().call_later(MOST_BODY_SECONDS, asyncio.current_task().cancel)  # type: ignore[union-attr]
        try:
            async for piece in pieces:
                body += piece
                self.held, request.scope["held"] = self.held + len(piece), len(body)
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
                if self.held > MOST_HELD_BYTES:
                    raise RequestError(*OVERLOADED)
        except asyncio.CancelledError:
            raise RequestError(408, f"The body did not come within {MOST_BODY_SECONDS} seconds.") from None
        finally:
            deadline.cancel()
        return bytes(body)


async def aside_if_large(size: int, work: Callable[[], Result]) -> Result:
    """Long work goes to a thread, so that other requests are not held up."""
    return work() if size < _SMALL_BYTES else await asyncio.to_thread(work)


def parse_json(body: bytes) -> Any:
    """It takes `NaN` and `Infinity`, as TF Serving does."""
    if body.count(b"[") + body.count(b"{") > MOST_DEPTH and _depth(body) > MOST_DEPTH:
        raise RequestError(400, f"The JSON is nested more than {MOST_DEPTH} deep.")
    try:
        return json.loads(body.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        raise RequestError(
            400, f"The body is not JSON: {error.msg} at line {error.lineno}, column {error.colno}."
        ) from None
    except ValueError:
        raise RequestError(400, "The body is not JSON in UTF-8, or has a number of thousands of digits.") from None


def _depth(body: bytes) -> int:
    signs = np.frombuffer(body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NO_SIGNS), np.uint8)
    is_quoted = np.logical_xor.accumulate(signs == ord('"'))
    steps = np.isin(signs, list(b"[{")).astype(np.int8) - np.isin(signs, list(b"]}"))
    return int(np.cumsum(steps * ~is_quoted, dtype=np.int32).max(initial=0))


_NO_SIGNS = bytes(set(range(256)) - set(b'"[]{}'))


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise RequestError(413, f"A request may have {MAX_ROWS:,} rows. Send fewer, or use `rowmill predict`.")
