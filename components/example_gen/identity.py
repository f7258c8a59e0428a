"""What ExampleGen's cache key covers: the inputs' hashes, and the settings that change the records, but no path."""

import itertools
import json
from typing import Any

from ..executors.span_cache import SpanCache, current_span_cache
from ..formats.examples import InputFile
from ..tables.folders.partitions import partition_of
from . import database
from .inputs import file_stamps, hashed_files
from .plan import ConversionRequest
from .window.convert import hash_span_files
from .window.listing import list_window
from .window.span import cache_identity, file_identities


def identify_examples(parameters: dict[str, Any]) -> Any:
    """The identity of the examples that these execution properties ask for.

    It adds the files' sizes and hashes to `parameters`, so that the step converts those files and no others.
    """
    request = ConversionRequest.of(parameters)
    cache = current_span_cache("")
    if request.data.window:
        return _identify_window(request, parameters, cache)
    data = request.data
    assert request.split
    parameters["input_stamps"] = json.dumps(file_stamps(data, request.split))
    if data.database:
        inputs = [database.fetch(data, parameters)]
        partitions = []
    else:
        inputs = hashed_files(data, request.split, cache)
        partitions = [partition_of(file["path"]) for file in inputs]
    parameters["input_files"] = json.dumps(inputs)
    kept_apart = None
    if data.pack == "auto":
        kept_apart = parameters["kept_apart"]
    return {
        "files": [(file.get("table", file["split"]), file["sha256"]) for file in inputs],
        "partitions": partitions,
        "data": data.model_dump(mode="json", exclude={"path", "tables", "database", "chunk_bytes"}),
        "split": request.split.model_dump(mode="json", exclude={"files"}),
        "columns": (parameters["unused"], kept_apart),
    }


def hash_table_files(request: ConversionRequest, cache: SpanCache) -> list[InputFile]:
    """The files of `data.tables` beside a window, each with its table's name. A span's files have none."""
    if not request.data.tables:
        return []
    return hashed_files(request.data, request.split, cache)


def _identify_window(request: ConversionRequest, parameters: dict[str, Any], cache: SpanCache) -> Any:
    listing = list_window(request.data)
    inputs = hash_span_files(request, listing, cache)
    table_files = hash_table_files(request, cache)
    parameters["input_files"] = json.dumps([*itertools.chain(*inputs), *table_files])
    parameters["last_span"] = listing.spans[-1].name
    spans = [
        (span.name, span.version, file_identities(span_inputs))
        for span, span_inputs in zip(listing.spans, inputs, strict=True)
    ]
    tables = [(file["table"], file_identities([file])) for file in table_files]
    notes = [note.text for note in listing.notes]
    return cache_identity(request, []) | {"files": spans, "tables": tables, "notes": notes}
