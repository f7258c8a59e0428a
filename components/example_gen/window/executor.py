"""ExampleGen's executor for a window. Its output is the whole window, and each span is an entry in the span cache."""

import json
import os

from ...executors import properties, span_cache
from ...executors.base import StepCall, StepExecutor
from ...formats.examples import REJECTS_FILE, SAMPLES_FOLDER, InputFile
from ...formats.record_fields import RecordFields
from ...formats.window import SpanFacts, SpanSample, sample_folder
from ...storage import files
from ...storage.scratch import scratch_folder
from ...system.errors import DataError, changed_while_read
from ...workers.tasks import Workers
from ..conversion import artifact_properties
from ..identity import hash_table_files, identify_examples
from ..plan import ConversionRequest
from .convert import ConvertedWindow, convert_window, list_span_files
from .listing import WindowListing, list_window


class WindowExecutor(StepExecutor):
    """Converts the spans that the cache lacks, and joins all the window's spans as one `Examples` artifact."""

    INCIDENTAL = (REJECTS_FILE, SAMPLES_FOLDER)
    identify = staticmethod(identify_examples)

    def run(self, call: StepCall) -> None:
        if "input_files" not in call.parameters:  # A stock runner does not call `identify`.
            self.identify(call.parameters)
        request = ConversionRequest.of(call.parameters)
        examples = call.outputs["examples"]
        # A span that has arrived since the hashing waits for the next run.
        listing = list_window(request.data.model_copy(update={"until": call.parameters["last_span"]}))
        hashed: list[InputFile] = json.loads(call.parameters["input_files"])
        inputs = _inputs_by_span(request, listing, [file for file in hashed if "table" not in file])
        with scratch_folder(examples.uri) as scratch:
            cache = span_cache.current_span_cache(scratch)
            workers = Workers(scratch, call.beam_args)
            if request.data.query:
                from .query import convert_queried_window

                converted = convert_queried_window(request, listing, inputs, cache, examples.uri, workers)
                call.record("examples", RecordFields(query=request.query_facts))
            else:
                converted = convert_window(request, listing, inputs, cache, examples.uri, workers)
            for file in hash_table_files(request, cache):  # The recorded hashes must be of the bytes that were read.
                if file not in hashed:
                    raise changed_while_read(file["path"])
            shard_hashes = {shard.path: shard.sha256 for shard in converted.table.whole.shards}
            call.hashes["examples"] = shard_hashes | _link_samples(converted, examples.uri)
        converted.window.save(examples.uri)
        converted.table.save(examples.uri)

        facts = [
            SpanFacts(name=span.name, rows=span.sample.rows, cached=not span.is_new, sha256=span.sha256)
            for span in converted.spans
        ]
        window_properties = {
            "input_files": call.parameters["input_files"],
            properties.SPANS: json.dumps(facts),
            # Stock resolvers want a span on every Examples artifact, and must not take the window for one of its spans.
            "span": -1,
        }
        properties.set_properties(examples, artifact_properties(converted.table) | window_properties)


def _inputs_by_span(
    request: ConversionRequest, listing: WindowListing, hashed: list[InputFile]
) -> list[list[InputFile]]:
    """Each span's files among those that were `hashed`. Raises `DataError` if the spans have other files by now."""
    by_path = {file["path"]: file for file in hashed}
    span_paths = [[path for _, path in list_span_files(request, span)] for span in listing.spans]
    changed = by_path.keys() ^ {path for paths in span_paths for path in paths}
    if changed:
        raise DataError(f"{min(changed)} came or went while the spans were read. Run again.")
    return [[by_path[path] for path in paths] for paths in span_paths]


def _link_samples(converted: ConvertedWindow, folder: str) -> dict[str, str]:
    """Links each span's sample into the window's `folder`. Returns those files' hashes, by path within it."""
    hashes = {}
    for index, span in enumerate(converted.spans):
        for name in (SpanSample.FILE, SpanSample.RECORDS):
            path = os.path.join(sample_folder("", index), name)
            files.link_or_copy(os.path.join(span.folder, name), os.path.join(folder, path))
            hashes[path] = span.entry.hashes[name]
    return hashes
