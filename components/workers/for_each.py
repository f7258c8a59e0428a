"""The Beam transform under every parallel step. An element is the number of a byte range or a shard, never a row."""

import functools
import inspect
import io
import pickle
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.utils.python_callable import PythonCallableWithSource

from . import shipped_code

# A worker needs the same minor version of these: what tasks are pickled with, and what their results depend on.
_LIBRARIES = ("isal", "keras", "numpy", "pyarrow", "pydantic", "tensorflow", "tensorflow-transform")


class ForEach(beam.PTransform):
    """Spreads `indexes` over the workers and calls `attempt(index)` on each.

    With `carry_code` the job holds this package's source, so a worker needs only the libraries. Beam's
    `--extra_package` would not do: only a worker that starts from Beam's container installs it.
    """

    def __init__(self, indexes: Sequence[int], attempt: Callable[[int], None], carry_code: bool = False) -> None:
        super().__init__()
        self._indexes = indexes
        self._attempt = attempt
        self._carry_code = carry_code

    def expand(self, pipeline: Any) -> Any:
        if self._carry_code:
            entry = PythonCallableWithSource(inspect.getsource(shipped_code))
            versions = {library: shipped_code.minor_version(library) for library in _LIBRARIES}
            work = beam.Map(entry, pickle.dumps(self._attempt), _archive(), versions)
        else:
            attempt = self._attempt
            work = beam.Map(lambda element: attempt(element[0]))
        return (
            pipeline
            | "ListTasks" >> beam.Create([(index, 0) for index in self._indexes], reshuffle=False)
            | "Spread" >> beam.GroupByKey()
            | "Work" >> work.with_input_types(Any)
        )


@functools.cache
def _archive() -> bytes:
    """This package's source as a zip file, whose bytes depend on the source alone."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in shipped_code.read_sources(Path(__file__).parents[1]).items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
