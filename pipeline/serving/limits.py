"""What a request may hold, and reading its body within that."""

import asyncio
import json
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from fastapi import Request

# Limits on one request. They bound the memory and the time that one client can take.
MAX_BODY_BYTES = 8 << 20
MAX_ROWS = 10_000
_MAX_JSON_DEPTH = 16
_MAX_BODY_SECONDS = 30
# Limits on all requests at one time. Beyond them, the reply is a 503.
MAX_REQUESTS = 256
_MAX_HELD_BYTES = 64 << 20
MAX_WAITING_ROWS = 300_000
# A smaller body is parsed in the event loop, which saves handing it to a thread.
_SMALL_BODY_BYTES = 1 << 14
_ALL_BUT_QUOTES_AND_BRACKETS = bytes(set(range(256)) - set(b'"[]{}'))

_Result = TypeVar("_Result")


class RequestError(Exception):
    """A request that gets an error reply, with this HTTP `status`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def overloaded_error() -> RequestError:
    """The error for a request beyond one of the limits on all requests."""
    return RequestError(503, "The server has more requests than it can answer. Try again in a second.")


def _too_large_error() -> RequestError:
    return RequestError(413, f"The body is over {MAX_BODY_BYTES >> 20} MiB. Send fewer rows, or use `rowmill predict`.")


class BodyReader:
    """Reads requests' bodies, and limits the bytes of all that are being answered."""

    def __init__(self) -> None:
        self._held_bytes = 0

    async def read(self, request: Request) -> bytes:
        """The whole body. Its bytes count against the limit until `release`, even if this raises `RequestError`."""
        length = request.headers.get("content-length", "")
        if length.isdecimal() and int(length[:19]) > MAX_BODY_BYTES:
            raise _too_large_error()
        if request.headers.get("content-encoding", "identity") != "identity":
            raise RequestError(415, "The body may not be compressed. Send it as it is.")
        task = asyncio.current_task()
        assert task
        deadline = asyncio.get_running_loop().call_later(_MAX_BODY_SECONDS, task.cancel)
        body = bytearray()
        try:
            async for piece in request.stream():
                body += piece
                self._held_bytes += len(piece)
                request.scope["held_bytes"] = len(body)
                if len(body) > MAX_BODY_BYTES:
                    raise _too_large_error()
                if self._held_bytes > _MAX_HELD_BYTES:
                    raise overloaded_error()
        except asyncio.CancelledError:
            raise RequestError(408, f"The body did not come within {_MAX_BODY_SECONDS} seconds.") from None
        finally:
            deadline.cancel()
        return bytes(body)

    def release(self, request: Request) -> None:
        """Stops counting the bytes of a request that has been answered."""
        self._held_bytes -= request.scope.get("held_bytes", 0)


async def in_thread_if_large(size: int, work: Callable[[], _Result]) -> _Result:
    """Does the `work` on a body of `size` bytes. Long work goes to a thread, so that it holds up no other request."""
    if size < _SMALL_BODY_BYTES:
        return work()
    return await asyncio.to_thread(work)


def parse_json(body: bytes) -> Any:
    """Parses a body, or raises `RequestError`. It takes `NaN` and `Infinity`, as TF Serving does."""
    may_be_too_deep = body.count(b"[") + body.count(b"{") > _MAX_JSON_DEPTH
    if may_be_too_deep and _json_depth(body) > _MAX_JSON_DEPTH:
        raise RequestError(400, f"The JSON is nested more than {_MAX_JSON_DEPTH} deep.")
    try:
        return json.loads(body.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        problem = f"{error.msg} at line {error.lineno}, column {error.colno}"
        raise RequestError(400, f"The body is not JSON: {problem}.") from None
    except ValueError:
        raise RequestError(400, "The body is not JSON in UTF-8, or has a number of thousands of digits.") from None


def _json_depth(body: bytes) -> int:
    """The deepest nesting of brackets outside strings, found without parsing."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    signs = np.frombuffer(unescaped.translate(None, _ALL_BUT_QUOTES_AND_BRACKETS), np.uint8)
    steps = np.isin(signs, list(b"[{")).astype(np.int8) - np.isin(signs, list(b"]}"))
    is_quoted = np.logical_xor.accumulate(signs == ord('"'))
    steps[is_quoted] = 0
    return int(np.cumsum(steps, dtype=np.int32).max(initial=0))


def check_rows(count: int) -> None:
    """Raises `RequestError` if a request with `count` rows has too many."""
    if count > MAX_ROWS:
        raise RequestError(413, f"A request may have {MAX_ROWS:,} rows. Send fewer, or use `rowmill predict`.")
