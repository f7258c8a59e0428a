"""Kills a piece of work with SIGKILL before each change that it makes to a folder, each time in a fresh copy."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

_CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "shutil.rmtree")


def killed_copies(original, scratch, setup, work):
    """Copies of `original` in which the statement `work` was killed, and last the one in which it finished.

    `work` knows its copy as `folder`. `setup` has its imports. Changes to paths with `serving` in them count.
    """
    (scratch / "tmp").mkdir(parents=True)
    environment = os.environ | {"TMPDIR": str(scratch / "tmp")}
    subprocess.run([sys.executable, __file__, original, scratch / "copies", setup, work], check=True, env=environment)
    return sorted((scratch / "copies").iterdir())


def _die_at(change, folder):
    counted = itertools.count()

    def hear(event, arguments):
        if event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            path = str(arguments[0])
            if path.startswith(folder) and "serving" in path[len(folder) :] and next(counted) == change:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hear)


def _main(original, copies, setup, work):
    exec(setup, names := {})
    for change in itertools.count():
        folder = str(shutil.copytree(original, Path(copies, f"{change:03}")))
        if not (child := os.fork()):
            _die_at(change, folder)
            exec(work, names | {"folder": folder})
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)


if __name__ == "__main__":
    _main(*sys.argv[1:])
