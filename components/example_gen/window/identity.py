"""The cache key of ExampleGen, with or without a window. It is apart from the executors, so that it needs no TFX."""

import json
from typing import Any

from ...executors.span_cache import current_span_cache
from .. import database
from ..inputs import file_stamps, hash_inputs, hashed_files
from ..plan import ConversionRequest
from .listing import list_window
from .reader import window_files


def identify_examples(parameters: dict[str, Any]) -> Any:
    """The inputs' hashes, and the settings that change the records.

    For the executor, it adds the hashed files to `parameters`, with their sizes and times or a window's newest span.
    """
    request = ConversionRequest.of(parameters)
    data = request.data
    cache = current_span_cache("")
    window: dict[str, object] = {}
    if data.window:
        listing = list_window(data)
        inputs = hash_inputs(window_files(request, listing.spans), cache)
        if data.tables:
            inputs += hashed_files(data, request.split, cache)
        parameters["last_span"] = listing.spans[-1].name
        window["spans"] = [(span.name, span.version, len(span.files)) for span in listing.spans]
        window["notes"] = [note.text for note in listing.notes]
    else:
        parameters["input_stamps"] = json.dumps(file_stamps(data, request.split))
        if data.database:
            inputs = [database.fetch(data, parameters)]
        else:
            inputs = hashed_files(data, request.split, cache)
    parameters["input_files"] = json.dumps(inputs)
    return request.identity(inputs) | window
