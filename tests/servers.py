"""Runs `rowmill serve`, or its server in a thread, for a test, on a free port of the loopback address."""

import contextlib
import os
import re
import socket
import subprocess
import threading
import time

import httpx

from rowmill.pipeline.serving.server import create_server, listen
from support import ROWMILL


class Server(httpx.Client):
    def __init__(self, process, log):
        self.process, self.log = process, log
        super().__init__(base_url=self.wait_for(r"http://127\.0\.0\.1:\d+")[0], timeout=60, trust_env=False)

    def wait_for(self, pattern, seconds=60):
        deadline = time.monotonic() + seconds
        while not (found := re.search(pattern, "".join(self.log))):
            assert self.process.poll() is None and time.monotonic() < deadline, "".join(self.log)
            time.sleep(0.02)
        return found

    def metric(self, name):
        return float(re.search(rf"(?m)^{re.escape(name)} (\S+)$", self.get("/metrics").text)[1])


@contextlib.contextmanager
def serving(*arguments, **environment):
    command, log = [ROWMILL, "serve", *map(str, arguments), "--port=0"], []
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **streams) as process:
        (reader := threading.Thread(target=log.extend, args=(process.stdout,))).start()
        try:
            with Server(process, log) as server:
                yield server
        finally:
            process.kill()
            reader.join()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class ThreadedServer(httpx.Client):
    """The client of a server in this process, whose limits a test can therefore lower."""

    def __init__(self, server, port):
        super().__init__(
            base_url=f"http://127.0.0.1:{port}", headers={"Connection": "close"}, timeout=60, trust_env=False
        )
        self.config = server.config
        self.connections = server.server_state.connections
        self.sockets = contextlib.ExitStack()

    def connect(self, message=b""):
        """A socket on which `message` was sent. It takes in little until it is read."""
        connection = self.sockets.enter_context(socket.socket())
        connection.settimeout(60)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        connection.connect(("127.0.0.1", self.base_url.port))
        connection.sendall(message)
        return connection


@contextlib.contextmanager
def serving_in_thread(app):
    server = create_server(app)
    with listen("127.0.0.1", 0) as listener, ThreadedServer(server, listener.getsockname()[1]) as client:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with client.sockets:
                yield client
        finally:
            server.should_exit = server.force_exit = True
            thread.join()
