"""What all requests together may hold, and one request's share of that from its first byte to its answer's last."""

import asyncio
import time
from collections.abc import Callable
from typing import Literal, TypeVar

from starlette.requests import ClientDisconnect, Request

from ...components.system.private.uvicorn_parts import CLIENT_SECONDS

MAX_BODY_BYTES = 8 << 20
MAX_REQUESTS = 256

Resource = Literal["requests", "body_bytes", "rows", "row_bytes"]
# Limits on all requests at one time. Beyond them, the reply is a 503. `row_bytes` are of parsed rows and their answers.
_LIMITS: dict[Resource, int] = {
    "requests": MAX_REQUESTS,
    "body_bytes": 64 << 20,
    "rows": 300_000,
    "row_bytes": 128 << 20,
}
# A request may always take this share of a limit, so that large ones cannot shut out small ones.
_SMALL_SHARE = 1 / (4 * MAX_REQUESTS)
# A smaller body is parsed in the event loop, which saves handing it to a thread.
_SMALL_BODY_BYTES = 1 << 14
# Asking whether the client is still there takes time too, so only a request that is older does it.
_QUICK_SECONDS = 0.2

_Result = TypeVar("_Result")


class RequestError(Exception):
    """A request that gets an error reply, with this HTTP `status`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class ServerLoad:
    """What the open requests hold together."""

    def __init__(self) -> None:
        self.held = dict.fromkeys(_LIMITS, 0)
        self.parsing = asyncio.Lock()  # Large bodies take turns, as parsing one can take 30 times its size.


class Admission:
    """One request's part of the server's `load`. Use it in the event loop, and `release` it once it is answered."""

    def __init__(self, request: Request, load: ServerLoad) -> None:
        self.request = request
        self._load = load
        self._held = dict.fromkeys(_LIMITS, 0)
        self._start = time.perf_counter()

    @property
    def seconds(self) -> float:
        """The time since its headers came."""
        return time.perf_counter() - self._start

    def take(self, resource: Resource, amount: int) -> None:
        """Counts the `amount` against a limit, or raises `RequestError`. A request that is alone is never refused."""
        held = self._held[resource] + amount
        held_by_all = self._load.held[resource] + amount
        limit = _LIMITS[resource]
        if held_by_all > limit and limit * _SMALL_SHARE < held < held_by_all:
            raise RequestError(503, "The server has more requests than it can answer. Try again in a second.")
        self._held[resource] = held
        self._load.held[resource] = held_by_all

    def release(self) -> None:
        """Gives back all that it has taken."""
        for resource, amount in self._held.items():
            self._load.held[resource] -= amount

    async def is_abandoned(self) -> bool:
        """Whether the client has hung up. Ask only once the body has been read."""
        return self.seconds > _QUICK_SECONDS and await self.request.is_disconnected()

    async def read_body(self) -> bytes:
        """The whole body. Raises `RequestError` or `ClientDisconnect`."""
        length = self.request.headers.get("content-length", "")
        if length.isdecimal():
            _check_body_size(int(length.lstrip("0")[:19] or 0))
        if self.request.headers.get("content-encoding", "identity") != "identity":
            raise RequestError(415, "The body may not be compressed. Send it as it is.")
        task = asyncio.current_task()
        assert task
        deadline = asyncio.get_running_loop().call_later(CLIENT_SECONDS, task.cancel)
        body = bytearray()
        try:
            async for piece in self.request.stream():
                _check_body_size(len(body) + len(piece))
                self.take("body_bytes", len(piece))
                body += piece
        except asyncio.CancelledError:
            raise RequestError(408, f"The body did not come within {CLIENT_SECONDS} seconds.") from None
        finally:
            deadline.cancel()
        return bytes(body)

    async def parse(self, size: int, work: Callable[[], _Result]) -> _Result:
        """Does the `work` on a body of `size` bytes, in a thread if it is large."""
        if size < _SMALL_BODY_BYTES:
            return work()
        return await self.parse_in_thread(work)

    async def parse_in_thread(self, work: Callable[[], _Result]) -> _Result:
        """Does long `work` so that it holds up no small request. Raises `ClientDisconnect` if nobody waits for it."""
        async with self._load.parsing:
            if await self.is_abandoned():
                raise ClientDisconnect
            return await asyncio.to_thread(work)


def _check_body_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise RequestError(
            413, f"The body is over {MAX_BODY_BYTES >> 20} MiB. Send fewer rows, or use `rowmill predict`."
        )
