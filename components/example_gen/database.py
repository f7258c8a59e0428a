"""Holds a database's result from the moment that the cache asks for its hash until it is stored in the artifact."""

import atexit
import contextlib
import json
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..formats.examples import InputFile
from ..storage import files
from ..storage.scratch import temporary_folder
from ..system import events
from ..system.wording import counted
from ..tables.sql.facts import QueryFacts
from .inputs import POOLED
from .options import DataOptions

if TYPE_CHECKING:
    from .plan import ConversionRequest

# After a hit in the cache nothing asks for the file, so it goes with the next fetch, or with the process.
_held = contextlib.ExitStack()
atexit.register(_held.close)


def fetched(data: DataOptions, parameters: dict[str, Any]) -> InputFile:
    """The result as a run's input. The step's `parameters` are told where it waits."""
    from ..tables.sql.database import fetch_result

    _held.close()
    path, rows = fetch_result(data, _held.enter_context(temporary_folder()))
    parameters["fetched"] = json.dumps([path, rows])
    return InputFile(path=data.database or "", split=POOLED, bytes=files.size(path), sha256=files.sha256(path))


def stored(request: "ConversionRequest", parameters: dict[str, Any], folder: str) -> "ConversionRequest":
    """Moves the result into `folder`, and returns the request that converts it there."""
    from ..tables.sql.database import result_read_options

    data, (path, rows) = request.data, json.loads(parameters["fetched"])
    files.copy(path, target := os.path.join(folder, os.path.basename(path)))
    _held.close()
    events.note(f"The query gives {counted(rows, 'row')}, which are stored with the run.")
    return replace(
        request, data=data.model_copy(update=result_read_options(data, target)), query_facts=QueryFacts(rows=rows)
    )
