"""ExampleGen's executor for a window. Its output is the whole window, and each span is an entry in the span cache."""

import json
import os
from collections.abc import Sequence

from ...executors import properties, span_cache
from ...executors.base import StepCall, StepExecutor
from ...formats.examples import REJECTS_FILE, SAMPLES_FOLDER, InputFile
from ...formats.record_fields import RecordFields
from ...formats.window import SpanFacts, SpanSample, sample_folder
from ...storage import files
from ...storage.scratch import scratch_folder
from ...system.errors import changed_while_read
from ...workers.tasks import Workers
from ..conversion import artifact_properties
from ..inputs import hashed_files
from ..plan import ConversionRequest
from .convert import convert_window
from .identity import identify_examples
from .listing import list_window
from .reader import WindowReader
from .span import ConvertedSpan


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
        with scratch_folder(examples.uri) as scratch:
            cache = span_cache.current_span_cache(scratch)
            reader = WindowReader(request, listing, cache, [file for file in hashed if "table" not in file])
            table, window = convert_window(reader, examples.uri, Workers(scratch, call.beam_args))
            if request.data.query:
                call.record("examples", RecordFields(query=request.query_facts))
            if request.data.tables:  # The recorded hashes must be of the bytes that were read.
                for file in hashed_files(request.data, request.split, cache):
                    if file not in hashed:
                        raise changed_while_read(file["path"])
            shard_hashes = {shard.path: shard.sha256 for shard in table.whole.shards}
            call.hashes["examples"] = shard_hashes | _link_samples(reader.spans, examples.uri)
        window.save(examples.uri)
        table.save(examples.uri)

        facts = [
            SpanFacts(name=span.name, rows=span.rows, cached=span.name not in reader.new_spans, sha256=span.sha256)
            for span in window.spans
        ]
        window_properties = {
            "input_files": call.parameters["input_files"],
            properties.SPANS: json.dumps(facts),
            # Stock resolvers want a span on every Examples artifact, and must not take the window for one of its spans.
            "span": -1,
        }
        properties.set_properties(examples, artifact_properties(table) | window_properties)


def _link_samples(spans: Sequence[ConvertedSpan], folder: str) -> dict[str, str]:
    """Links each span's sample into the window's `folder`. Returns those files' hashes, by path within it."""
    hashes = {}
    for index, span in enumerate(spans):
        for name in (SpanSample.FILE, SpanSample.RECORDS):
            path = os.path.join(sample_folder("", index), name)
            files.link_or_copy(os.path.join(span.folder, name), os.path.join(folder, path))
            hashes[path] = span.entry.hashes[name]
    return hashes
