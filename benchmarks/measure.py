"""Times a whole process, and samples the memory of it and all its children together."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from rowmill.pipeline.config.steps import STEPS

ROWMILL = Path(sys.executable).with_name("rowmill")


@dataclass
class Measured:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    peak_bytes: int = 0
    # For a process that prints each step's name as it starts: the seconds and the peak of each, and of start-up.
    steps: dict[str, list[float]] = field(default_factory=dict)
    output: str = ""
    errors: str = ""

    def figures(self) -> dict[str, Any]:
        """All but what the process printed."""
        return {name: getattr(self, name) for name in ("seconds", "cpu_seconds", "peak_bytes", "steps")}


def _children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measure(command: Sequence[object], *allowed_statuses: int) -> Measured:
    """Runs `command`, which must end with one of `allowed_statuses`, or with 0 if none is given."""
    os.sync()  # The last command's writes must not be flushed on this one's time.
    result, lines = Measured(steps={"start": [0.0, 0]}), []
    with tempfile.TemporaryFile("w+") as output:
        cpu_before = _children_cpu_seconds()
        began = time.perf_counter()
        process = psutil.Popen([str(part) for part in command], stdout=output, stderr=subprocess.PIPE, text=True)
        starts = [("start", began)]

        def follow() -> None:
            for line in process.stderr:
                lines.append(line)
                if line.strip() in STEPS:
                    result.steps[line.strip()] = [0.0, 0]
                    starts.append((line.strip(), time.perf_counter()))

        reader = threading.Thread(target=follow)
        reader.start()
        while reader.is_alive():
            with contextlib.suppress(psutil.Error):
                resident = sum(member.memory_info().rss for member in (process, *process.children(recursive=True)))
                step = result.steps[starts[-1][0]]
                step[1] = max(step[1], resident)
            reader.join(0.1)
        status, ended = process.wait(), time.perf_counter()
        output.seek(0)
        result.output, result.errors = output.read(), "".join(lines)
    if status not in (allowed_statuses or (0,)):
        raise RuntimeError(f"{command} ended with status {status}:\n{result.errors[-3000:]}")
    for (name, start), (_, end) in zip(starts, [*starts[1:], ("", ended)], strict=True):
        result.steps[name][0] = end - start
    result.seconds, result.peak_bytes = ended - began, int(max(peak for _, peak in result.steps.values()))
    result.cpu_seconds = _children_cpu_seconds() - cpu_before
    return result
