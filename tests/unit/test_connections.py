"""The server's limits on connections, with uvicorn in a thread and an app that needs no model."""

import contextlib
import http.client
import resource
import time

import pytest
from starlette.requests import Request
from starlette.responses import Response

from rowmill.components.system.private import uvicorn_parts
from servers import serving_in_thread, wait_until

GET = b"GET /1 HTTP/1.1\r\n\r\n"
POST = b"POST /1 HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n"


async def app(scope, receive, send):
    """`/N` answers with N bytes, and reads no body. `/wait` waits for the end of the body first."""
    size = scope["path"][1:]
    if size == "wait":
        while (await receive()).get("more_body"):
            pass
        size = 1
    await Response(bytes(int(size)))(scope, receive, send)


@pytest.fixture
def server():
    with serving_in_thread(app) as started:
        yield started


@pytest.fixture
def impatient(server, monkeypatch):
    monkeypatch.setattr(uvicorn_parts, "CLIENT_SECONDS", 0.1)
    return server


def status_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    response.read()
    return response.status


def rest_of(connection):
    """What comes until the server closes."""
    received = b""
    with contextlib.suppress(ConnectionError):
        for piece in iter(lambda: connection.recv(1 << 20), b""):
            received += piece
    return received


@pytest.mark.parametrize(("extra", "status"), [(0, 200), (1, 431)])
def test_headers_are_limited_in_bytes_and_in_number(server, extra, status):
    start = b"GET /1 HTTP/1.1\r\nX: "
    long_head = start.ljust(uvicorn_parts.MAX_HEAD_BYTES - 4 + extra, b"a") + b"\r\n\r\n"
    many_headers = b"GET /1 HTTP/1.1\r\n" + b"X: a\r\n" * (uvicorn_parts.MAX_HEADERS + extra) + b"\r\n"
    for head in (long_head, many_headers):
        connection = server.connect(GET)
        assert status_on(connection) == 200
        connection.sendall(head)
        assert status_on(connection) == status


@pytest.mark.parametrize(
    "start", [b"GET /", b"GET /1 HTTP/1.1\r\nX: ", b"POST /wait HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX: "]
)
def test_an_endless_url_header_or_trailer_is_cut_off(server, start):
    connection = server.connect(start)
    with pytest.raises(ConnectionError):
        for _ in range(64):
            connection.sendall(b"a" * 2**20)


@pytest.mark.parametrize("options", [b"Upgrade, HTTP2-Settings", b"Upgrade, close"])
def test_an_offer_of_http2_is_declined_and_loses_no_body(options):
    async def echo(scope, receive, send):
        await Response(await Request(scope, receive).body())(scope, receive, send)

    head = b"POST / HTTP/1.1\r\nConnection: %s\r\nUpgrade: h2c\r\nContent-Length: 4\r\n\r\n" % options
    with serving_in_thread(echo) as server:
        connection = server.connect(head + b"bo")
        connection.sendall(b"dy")
        response = http.client.HTTPResponse(connection)
        response.begin()
        assert (response.status, response.read()) == (200, b"body")


@pytest.mark.parametrize("message", [b"{}", b"CONNECT /1 HTTP/1.1\r\nUpgrade: h2c\r\n\r\n"])
def test_what_is_no_plain_request_gets_400(server, message):
    assert status_on(server.connect(message)) == 400


def test_a_large_body_is_no_header(server):
    assert server.post("/wait", content=bytes(1 << 20)).status_code == 200


@pytest.mark.parametrize("message", [b"", GET[:-2], GET + GET[:-2], POST])
def test_a_silent_or_half_sent_connection_is_closed(impatient, message):
    assert rest_of(impatient.connect(message)).count(b"200 OK") == message.count(b"\r\n\r\n")


@pytest.mark.parametrize("start", [b"GET /", GET + b"GET /", POST])
def test_a_byte_now_and_then_gains_no_time(impatient, start):
    connection = impatient.connect(start)
    with pytest.raises(ConnectionError):
        for _ in range(3000):
            connection.sendall(b"a")
            time.sleep(0.01)


def test_an_answer_that_is_not_read_is_dropped(impatient):
    connection = impatient.connect(b"GET /2000000 HTTP/1.1\r\n\r\n")
    assert connection.recv(12) == b"HTTP/1.1 200"
    wait_until(lambda: not impatient.connections)
    assert len(rest_of(connection)) < 1_000_000


def test_a_client_that_reads_steadily_gets_another_turn(server, monkeypatch):
    monkeypatch.setattr(uvicorn_parts, "TURN_BYTES", 1 << 20)
    answer = server.connect(b"GET /8000000 HTTP/1.1\r\n\r\n").makefile("rb")
    assert answer.read(12) == b"HTTP/1.1 200"
    (connection,) = server.connections
    timers = connection._timers
    wait_until(lambda: connection._state == "sending" and connection in timers)
    first_turn = timers[connection]
    answer.read(3 << 20)
    connection.loop.call_soon_threadsafe(connection._end_turn, 8_000_000)
    wait_until(lambda: timers.get(connection, first_turn) is not first_turn)
    assert len(answer.read(4 << 20)) == 4 << 20


def test_an_idle_connection_and_a_slow_route_have_longer(server, monkeypatch):
    idle = server.connect(b"GET /2000000 HTTP/1.1\r\n\r\n")
    in_route = server.connect(b"POST /wait HTTP/1.1\r\nContent-Length: 1\r\n\r\n")
    assert status_on(idle) == 200
    monkeypatch.setattr(uvicorn_parts, "CLIENT_SECONDS", 0.1)
    assert rest_of(server.connect()) == b""
    idle.sendall(GET)
    in_route.sendall(b"a")
    assert (status_on(idle), status_on(in_route)) == (200, 200)
    assert server.config.timeout_keep_alive == uvicorn_parts.IDLE_SECONDS > 600


def test_at_the_limit_the_longest_silent_connection_makes_room(server, monkeypatch):
    monkeypatch.setattr(uvicorn_parts, "MAX_CONNECTIONS", 3)
    in_route = server.connect(b"POST /wait HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n")
    assert b"100 Continue" in in_route.recv(100)
    oldest, newer = server.connect(), server.connect()
    assert server.get("/1").status_code == 200
    assert rest_of(oldest) == b""
    in_route.sendall(b"a")
    newer.sendall(GET)
    assert (status_on(in_route), status_on(newer)) == (200, 200)


def test_pipelined_requests_are_answered_up_to_a_limit(server):
    last = b"GET /1 HTTP/1.1\r\nConnection: close\r\n\r\n"
    assert rest_of(server.connect(GET * uvicorn_parts.MAX_PIPELINED + last)).count(b"200 OK") == 17
    assert rest_of(server.connect(GET * 1000)) == b""


def test_a_request_hears_of_a_hang_up_though_another_waits_behind_it():
    messages = []

    async def listen(scope, receive, send):
        while True:
            messages.append((await receive())["type"])
            if messages[-1] == "http.disconnect":
                return

    with serving_in_thread(listen) as server:
        connection = server.connect(GET + GET)
        wait_until(lambda: messages)
        connection.close()
        wait_until(lambda: messages == ["http.request", "http.disconnect"])


def test_an_idle_connection_keeps_nothing_of_an_unread_body(server):
    assert status_on(server.connect(b"POST /1 HTTP/1.1\r\nContent-Length: 4\r\n\r\nbody")) == 200
    (connection,) = server.connections
    wait_until(lambda: not connection.cycle.body)


@pytest.mark.parametrize(("hard", "files", "allowed"), [(1024, 1024, 824), (65536, 4200, 2000)])
def test_connections_leave_the_process_some_files(monkeypatch, hard, files, allowed):
    limits = [(1024, hard)]
    monkeypatch.setattr(resource, "getrlimit", lambda _: limits[-1])
    monkeypatch.setattr(resource, "setrlimit", lambda _, new: limits.append(new))
    uvicorn_parts.allow_open_files()
    assert (limits[-1], uvicorn_parts._max_connections()) == ((files, hard), allowed)
