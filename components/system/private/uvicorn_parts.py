"""uvicorn's HTTP connection, with limits that hold before the token is checked.

uvicorn has none on the time for headers or for reading an answer, and its `limit_concurrency` lets silent connections
shut out `/health`. It limits headers only with h11, which takes three times httptools' time for each request.
tests/unit/test_connections.py fails when a part that is used here moves.
"""

import asyncio
import json
import resource
from collections import OrderedDict
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

MAX_CONNECTIONS = 2000
MAX_HEAD_BYTES = 32 << 10  # A request's first line and its headers.
MAX_HEADERS = 100
MAX_PIPELINED = 16  # The requests that one connection has sent ahead of their turn.
CLIENT_SECONDS = 30  # For each of a client's turns: sending the headers, sending the body, and reading the answer.
TURN_BYTES = 8 << 20  # A client that has read so much of an answer gets another turn. It is the largest body's size.
IDLE_SECONDS = 620  # Google's load balancer keeps a connection for 600 s, and its requests must not meet a closed one.
_SPARE_FILES = 200  # The open files that are left for all else, such as loading a version.

_LARGE_HEAD_ERROR = f"A request may have {MAX_HEADERS} headers in {MAX_HEAD_BYTES >> 10} KiB. Send fewer."
_NOT_HTTP_ERROR = "The server takes only plain HTTP/1.1 requests."


def allow_open_files() -> None:
    """Raises the process's limit on open files, often 1,024, as far as is needed and allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MAX_CONNECTIONS + _SPARE_FILES  # A burst is accepted before any is closed.
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _max_connections() -> int:
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    return min(MAX_CONNECTIONS, max(files - _SPARE_FILES, files // 2))


class LimitedConnection(HttpToolsProtocol):
    """uvicorn's HTTP connection, with a deadline whenever it waits for its client and no route does."""

    # The timers of the process's connections that have a deadline, from the one that has waited longest.
    _timers: ClassVar[OrderedDict["LimitedConnection", asyncio.TimerHandle]] = OrderedDict()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._state = "in a route"
        self._is_receiving = True  # Whether a request has begun and not ended, or the first is yet to come.
        self._head_bytes = 0  # What has come since the last headers or piece of a body.
        self._running: RequestResponseCycle | None = None  # `cycle` is the newest request, which may wait behind it.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """At the limit, a new connection takes the place of the one that has kept the server waiting longest."""
        super().connection_made(transport)
        self._update_deadline()
        if len(self.connections) > _max_connections():
            next(iter(self._timers)).drop()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(None)  # Told of an error, uvicorn would keep this object until its idle timer ends.
        self._cancel_timer()
        if self._running:  # uvicorn tells only the newest request.
            self._running.disconnected = True
            self._running.message_event.set()

    def data_received(self, data: bytes) -> None:
        """Gives the parser no more at a time than a request's headers may still take."""
        self._unset_keepalive_if_required()
        while data and not self.transport.is_closing():
            room = MAX_HEAD_BYTES - self._head_bytes
            piece, data = data[:room], data[room:]
            self._head_bytes += len(piece)
            data = self._parse(piece) + data
            if len(self.pipeline) > MAX_PIPELINED:
                self.drop()
            elif self._head_bytes == MAX_HEAD_BYTES and not self.transport.is_closing():
                self._refuse_large_head()
        self._update_deadline()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._update_deadline()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._update_deadline()

    def on_response_complete(self) -> None:
        assert self._running
        self._running.body.clear()  # Or an idle connection would keep what has come of a refused body.
        super().on_response_complete()
        self._update_deadline()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_receiving = True

    def on_header(self, name: bytes, value: bytes) -> None:
        super().on_header(name, value)
        if len(self.headers) > MAX_HEADERS:
            raise ValueError(_LARGE_HEAD_ERROR)  # It stops the parser.

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()
        self._head_bytes = 0

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._head_bytes = 0

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        super().on_message_complete()
        self._is_receiving = False
        self._head_bytes = 0

    def drop(self) -> None:
        """Closes at once. The transport's `close` would wait until the client has read everything."""
        self.connections.discard(self)
        self._cancel_timer()
        self.transport.abort()

    def _parse(self, piece: bytes) -> bytes:
        """Returns what has to be parsed again."""
        try:
            self.parser.feed_data(piece)
        except httptools.HttpParserUpgrade as upgrade:
            (head_end,) = upgrade.args
            return self._decline_upgrade() + piece[head_end:]
        except httptools.HttpParserError:
            if len(self.headers or ()) > MAX_HEADERS:
                self._refuse_large_head()
            else:
                self.send_400_response(_NOT_HTTP_ERROR)
        return b""

    def _decline_upgrade(self) -> bytes:
        """The head without `Upgrade`, with which httptools skips the body. Java's client offers HTTP/2 that way."""
        headers = [b"%s: %s\r\n" % (name, value) for name, value in self.headers if name != b"upgrade"]
        if len(headers) == len(self.headers):  # A CONNECT.
            self.send_400_response(_NOT_HTTP_ERROR)
            return b""
        method = self.parser.get_method()
        version = self.parser.get_http_version().encode()
        self.parser = httptools.HttpRequestParser(self)
        return b"%s %s HTTP/%s\r\n%s\r\n" % (method, self.url, version, b"".join(headers))

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def _current_state(self) -> str:
        if self.flow.write_paused or self.transport.is_closing():
            return "sending"
        if self.cycle and not self.cycle.response_complete:
            return "in a route"
        if self._is_receiving:  # Headers, or the rest of a body that was refused.
            return "receiving"
        return "idle"

    def _update_deadline(self) -> None:
        """Only a change of state restarts the clock, so a client gains nothing by sending a byte now and then."""
        state = self._current_state()
        if state == self._state or self not in self.connections:
            return
        self._state = state
        self._cancel_timer()
        if state == "idle":
            self._timers[self] = self.loop.call_later(IDLE_SECONDS, self.drop)
        elif state != "in a route":
            self._start_turn()

    def _start_turn(self) -> None:
        unsent_bytes = self.transport.get_write_buffer_size()
        self._timers[self] = self.loop.call_later(CLIENT_SECONDS, self._end_turn, unsent_bytes)

    def _end_turn(self, unsent_before: int) -> None:
        self._cancel_timer()
        if unsent_before - self.transport.get_write_buffer_size() >= TURN_BYTES:
            self._start_turn()
        else:
            self.drop()

    def _cancel_timer(self) -> None:
        if self in self._timers:
            self._timers.pop(self).cancel()

    def _refuse_large_head(self) -> None:
        body = json.dumps({"error": _LARGE_HEAD_ERROR})
        head = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close"
        self.transport.write(f"HTTP/1.1 431 Request Header Fields Too Large\r\n{head}\r\n\r\n{body}".encode())
        self.transport.close()
