"""Holds a database's result from the moment that the cache asks for its hash until it is stored in the artifact."""

import atexit
import contextlib
import json
import os
from dataclasses import replace
from typing import Any

from ..formats.examples import InputFile
from ..storage import files
from ..storage.scratch import temporary_folder
from ..system import events
from ..system.wording import counted
from ..tables.sql.facts import QueryFacts
from .inputs import POOLED
from .options import DataOptions
from .plan import ConversionRequest

# After a hit in the cache nothing asks for the file, so it goes with the next fetch, or with the process.
_temporary_folders = contextlib.ExitStack()
atexit.register(_temporary_folders.close)


def fetch(data: DataOptions, parameters: dict[str, Any]) -> InputFile:
    """Runs the query into a temporary file, and describes that as the run's input.

    The file's path and its number of rows go into the step's `parameters`, for `store`.
    """
    from ..tables.sql.database import fetch_result

    _temporary_folders.close()
    path, rows = fetch_result(data, _temporary_folders.enter_context(temporary_folder()))
    parameters["fetched"] = json.dumps([path, rows])
    return InputFile(path=data.database or "", split=POOLED, bytes=files.size(path), sha256=files.sha256(path))


def store(request: ConversionRequest, parameters: dict[str, Any], folder: str) -> ConversionRequest:
    """Moves the file that `fetch` wrote into `folder`, and returns the request that converts it there."""
    from ..tables.sql.database import result_read_options

    path, rows = json.loads(parameters["fetched"])
    target = os.path.join(folder, os.path.basename(path))
    files.copy(path, target)
    _temporary_folders.close()
    events.note(f"The query gives {counted(rows, 'row')}, which are stored with the run.")
    return replace(request.with_data(**result_read_options(target)), query_facts=QueryFacts(rows=rows))
