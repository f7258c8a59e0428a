"""Runs the server until it is told to stop."""

import contextlib
import gc
import ipaddress
import os
import socket

import uvicorn

from ...components.system import events
from ...components.system.errors import ConfigError
from ..commands.serve import Target

TOKEN_VARIABLE = "ROWMILL_SERVE_TOKEN"
_FINISHING_SECONDS = 25  # Kubernetes waits 30 before it kills.
_IDLE_SECONDS = 75  # Longer than a load balancer keeps a connection, or its requests would meet closed ones.


def serve(target: Target, host: str, port: int) -> None:
    """Returns after SIGTERM or Ctrl-C, once the requests in flight are answered."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    with _listening(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if not token and not ipaddress.ip_address(address.partition("%")[0]).is_loopback:
            events.warn(f"Whoever can reach {host} can use the model. Set {TOKEN_VARIABLE} to ask for a bearer token.")
        from .app import create_app  # A port that is taken is known before TensorFlow is loaded.
        from .versions import Source

        gc.collect()
        gc.freeze()  # The libraries stay for good, so freeing an old version need not go through them.
        (source := Source(target)).start()
        quiet = {"log_config": None, "access_log": False, "server_header": False}
        times = {"timeout_graceful_shutdown": _FINISHING_SECONDS, "timeout_keep_alive": _IDLE_SECONDS}
        config = uvicorn.Config(create_app(source, token), lifespan="off", ws="none", **quiet, **times)  # type: ignore[arg-type]
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        events.note(f"Serving {target.name} at {url}/predict. An example is at {url}/docs")
        with source.followed(), contextlib.suppress(KeyboardInterrupt):  # uvicorn raises the signal again at the end.
            uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0  # A failed look-up's is negative.
        why = os.strerror(number) if number > 0 else "no such host"
        raise ConfigError(f"Cannot listen on {host}, port {port}: {why}. Give another --host or --port.") from None
