"""Runs the server until it is told to stop."""

import contextlib
import gc
import ipaddress
import os
import socket

import uvicorn

from ...components.system import events
from ...components.system.errors import ConfigError
from ..commands.serve import ServeTarget

TOKEN_VARIABLE = "ROWMILL_SERVE_TOKEN"
_SHUTDOWN_SECONDS = 25  # Kubernetes waits 30 before it kills.
_IDLE_SECONDS = 75  # Longer than a load balancer keeps a connection, or its requests would meet closed ones.


def serve(target: ServeTarget, host: str, port: int, no_token: bool = False) -> None:
    """Serves the `target`. Returns after SIGTERM or Ctrl-C, once the requests in flight are answered."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    with _listen(host, port, token, no_token) as listener:
        address, port = listener.getsockname()[:2]
        from .app import create_app  # A port that is taken is known before TensorFlow is loaded.
        from .versions import ModelSource

        gc.collect()
        gc.freeze()  # The libraries stay for good, so freeing an old version need not go through them.
        source = ModelSource(target)
        source.start()
        config = uvicorn.Config(
            create_app(source, token),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            timeout_keep_alive=_IDLE_SECONDS,
        )
        if ":" in address:  # IPv6.
            address = f"[{address}]"
        url = f"http://{address}:{port}"
        events.note(f"Serving {target.name} at {url}/predict. An example is at {url}/docs")
        with source.following(), contextlib.suppress(KeyboardInterrupt):  # uvicorn raises the signal again at the end.
            uvicorn.Server(config).run([listener])


def check_exposure(address: str, token: str, no_token: bool) -> None:
    """Refuses an IP address that other machines can reach, unless there is a token or the user has waived it."""
    if token or no_token or ipaddress.ip_address(address.partition("%")[0]).is_loopback:
        return
    state = "empty" if TOKEN_VARIABLE in os.environ else "not set"
    raise ConfigError(
        f"Whoever can reach {address} could use the model, as {TOKEN_VARIABLE} is {state}. "
        "Set it to a secret, or give --no-token if something else guards the server."
    )


def _listen(host: str, port: int, token: str, no_token: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        check_exposure(str(address[0]), token, no_token)
        return socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        reason = "no such host"
        if isinstance(error, OSError) and error.errno and error.errno > 0:  # A failed look-up's is negative.
            reason = os.strerror(error.errno)
        raise ConfigError(f"Cannot listen on {host}, port {port}: {reason}. Give another --host or --port.") from None
