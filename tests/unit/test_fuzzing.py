import os
import subprocess
import sys

import pytest

from support import REPOSITORY


@pytest.fixture(scope="module")
def with_bounds_checks(tmp_path_factory):
    return {**os.environ, "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("kernels"))}


@pytest.mark.slow  # Every kernel is compiled again, with bounds checks.
@pytest.mark.parametrize("rounds", [pytest.param(1000, marks=pytest.mark.ci), 8000])
def test_no_parser_crashes_hangs_or_reads_out_of_bounds(with_bounds_checks, rounds):
    command = [sys.executable, REPOSITORY / "tests" / "fuzz.py", str(rounds)]
    done = subprocess.run(command, env=with_bounds_checks, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-3000:]
