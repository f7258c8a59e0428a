"""Runs the server until it is told to stop."""

import contextlib
import gc
import ipaddress
import os
import socket

import uvicorn
from starlette.types import ASGIApp

from ...components.system import events
from ...components.system.errors import ConfigError
from ...components.system.private.uvicorn_parts import IDLE_SECONDS, LimitedConnection, allow_open_files
from ..commands.serve import ServeTarget

TOKEN_VARIABLE = "ROWMILL_SERVE_TOKEN"
_SHUTDOWN_SECONDS = 25  # Kubernetes waits 30 before it kills.
_SEND_BUFFER_BYTES = 128 << 10  # Left alone, the kernel holds 4 MiB of each unread answer, outside every limit.


def serve(target: ServeTarget, host: str, port: int, no_token: bool = False) -> None:
    """Serves the `target`. Returns after SIGTERM or Ctrl-C, once the requests in flight are answered."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    with listen(host, port, token, no_token) as listener:
        address, port = listener.getsockname()[:2]
        from ...components.system.memory import keep_releasing_memory
        from .app import create_app  # A port that is taken is known before TensorFlow is loaded.
        from .versions import ModelSource

        allow_open_files()
        keep_releasing_memory()
        gc.collect()
        gc.freeze()  # The libraries stay for good, so freeing an old version need not go through them.
        source = ModelSource(target)
        source.start()
        server = create_server(create_app(source, token))
        if ":" in address:  # IPv6.
            address = f"[{address}]"
        url = f"http://{address}:{port}"
        events.note(f"Serving {target.name} at {url}/predict. An example is at {url}/docs")
        with source.following(), contextlib.suppress(KeyboardInterrupt):  # uvicorn raises the signal again at the end.
            server.run([listener])


def create_server(app: ASGIApp) -> uvicorn.Server:
    """uvicorn for the `app`, with the limits on connections."""
    config = uvicorn.Config(
        app,
        http=LimitedConnection,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        timeout_keep_alive=IDLE_SECONDS,
    )
    return uvicorn.Server(config)


def check_exposure(address: str, token: str, no_token: bool) -> None:
    """Refuses an IP address that other machines can reach, unless there is a token or the user has waived it."""
    if token or no_token or ipaddress.ip_address(address.partition("%")[0]).is_loopback:
        return
    state = "empty" if TOKEN_VARIABLE in os.environ else "not set"
    raise ConfigError(
        f"Whoever can reach {address} could use the model, as {TOKEN_VARIABLE} is {state}. "
        "Set it to a secret, or give --no-token if something else guards the server."
    )


def listen(host: str, port: int, token: str = "", no_token: bool = False) -> socket.socket:
    """Opens the server's socket, or raises `ConfigError`."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        check_exposure(str(address[0]), token, no_token)
        listener = socket.create_server(address, family=family, backlog=2048)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)  # Its connections inherit it.
        return listener
    except (OSError, UnicodeError) as error:
        reason = "no such host"
        if isinstance(error, OSError) and error.errno and error.errno > 0:  # A failed look-up's is negative.
            reason = os.strerror(error.errno)
        raise ConfigError(f"Cannot listen on {host}, port {port}: {reason}. Give another --host or --port.") from None
