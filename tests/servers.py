"""Runs `rowmill serve` for a test, on a free port of the loopback address."""

import contextlib
import os
import re
import subprocess
import threading
import time

import httpx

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
