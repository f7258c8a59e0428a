"""An HTTP proxy on loopback that counts what is downloaded, and now and then fails as a cloud does."""

import contextlib
import http.client
import itertools
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = {5: "503", 11: "dropped", 17: "cut short"}  # By a request's number, modulo the period.
PERIOD = 19


class Relay(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def relay(self):
        body, proxy = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server
        fault = FAULTS.get(next(proxy.numbers) % PERIOD) if proxy.is_faulty else None
        proxy.faults[fault] += 1
        self.close_connection = fault in ("dropped", "cut short")
        if fault == "dropped":
            return
        status, headers, content = 503, [], b""
        if fault != "503":
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.behind)) as server:
                server.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
                status, headers, content = (answer := server.getresponse()).status, answer.getheaders(), answer.read()
        self.send_response_only(status)
        framing = ("transfer-encoding", "connection", *["content-length"] * (self.command != "HEAD"))
        for name, value in (header for header in headers if header[0].lower() not in framing):
            self.send_header(name, value)
        if self.command != "HEAD":
            self.send_header("Content-Length", len(content))
        self.end_headers()
        self.close_connection = fault == "cut short" and "Range" in self.headers
        proxy.downloaded += self.wfile.write(content[: len(content) // 2] if self.close_connection else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@contextlib.contextmanager
def in_front_of(port):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.behind, proxy.url = port, f"http://127.0.0.1:{proxy.server_port}"
        proxy.numbers, proxy.is_faulty, proxy.faults, proxy.downloaded = itertools.count(), False, Counter(), 0
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
