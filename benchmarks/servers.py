"""Starts a server on a free port of the loopback address, for the serving benchmark."""

import contextlib
import http.client
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import psutil


class Server(NamedTuple):
    process: psutil.Popen
    port: int

    def request(self, path: str, body: bytes | None = None, content_type: str = "application/json") -> int:
        """Gets `path`, or posts the `body` to it, on a new connection. Reads the answer, and returns its status."""
        method = "GET" if body is None else "POST"
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, path, body, {"Content-Type": content_type})
            response = connection.getresponse()
            response.read()
            return response.status

    def cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return times.user + times.system

    def resident_mib(self) -> float:
        return self.process.memory_info().rss / 2**20


@contextlib.contextmanager
def running(command: Sequence[object], folder: str | None = None) -> Iterator[Server]:
    """Runs `command` with a `--port` in `folder`, and gives the server once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [*map(str, command), f"--port={port}"]
    with psutil.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        server = Server(process, port)
        try:
            while process.poll() is None:
                with contextlib.suppress(ConnectionError):
                    server.request("/health")
                    break
                time.sleep(0.2)
            yield server
        finally:
            process.kill()
