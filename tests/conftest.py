import gc
import itertools

import pytest
from hypothesis import HealthCheck, settings

import support

gc.set_threshold(200_000, 20, 100)  # As the command does.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def convert(tmp_path):
    """Converts a path, or text that is first written to data.csv."""
    numbers = itertools.count()

    def run(source, **options):
        path = support.write(tmp_path / "data.csv", source) if isinstance(source, str | bytes) else source
        return support.convert(path, tmp_path / f"out-{next(numbers)}", **options)

    return run
