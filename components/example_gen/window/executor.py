"""ExampleGen's executor for a window. Its output is the whole window, and each span is a part on the shelf."""

import json
import os
from typing import Any

from ...executors import properties, span_cache
from ...executors.base import StepCall, StepExecutor
from ...formats.examples import REJECTS_FILE, SAMPLES_FOLDER, InputFile
from ...formats.window import SpanFacts, SpanSample, sample_folder
from ...storage import files
from ...storage.scratch import scratch_folder
from ...system.errors import DataError
from ...workers.tasks import Workers
from ..conversion import artifact_properties
from ..plan import ConversionRequest
from .convert import convert_window, hash_span_files, list_span_files
from .listing import list_window
from .span import identity_of, span_request


class WindowExecutor(StepExecutor):
    INCIDENTAL = (REJECTS_FILE, SAMPLES_FOLDER)

    @staticmethod
    def identify(parameters: dict[str, Any]) -> Any:
        request = ConversionRequest.of(parameters)
        found = list_window(request.data)
        hashed = hash_span_files(request, found, span_cache.current_span_cache(""))
        parameters["input_files"] = json.dumps([file for own in hashed for file in own])
        parameters["last_span"] = found.spans[-1].name
        spans = [
            (span.name, span.version, identity_of(span_request(request, span), own)["files"])
            for span, own in zip(found.spans, hashed, strict=True)
        ]
        return identity_of(request, []) | {"files": spans, "notes": [note.text for note in found.notes]}

    def run(self, call: StepCall) -> None:
        if "input_files" not in call.parameters:  # A stock runner does not ask for it.
            self.identify(call.parameters)
        request, examples = ConversionRequest.of(call.parameters), call.outputs["examples"]
        # A span that has arrived since the hashing waits for the next run.
        found = list_window(request.data.model_copy(update={"until": call.parameters["last_span"]}))
        known: dict[str, InputFile] = {file["path"]: file for file in json.loads(call.parameters["input_files"])}
        paths = [[path for _, path in list_span_files(request, span)] for span in found.spans]
        if changed := sorted(known.keys() ^ {path for own in paths for path in own}):
            raise DataError(f"{changed[0]} came or went while the spans were read. Run again.")
        inputs = [[known[path] for path in own] for own in paths]
        with scratch_folder(examples.uri) as scratch:
            workers = Workers(scratch, call.beam_args)
            joined = convert_window(
                request, found, inputs, span_cache.current_span_cache(scratch), examples.uri, workers
            )
            hashes = call.hashes["examples"] = {shard.path: shard.sha256 for shard in joined.table.whole.shards}
            for index, span in enumerate(joined.spans):
                for name in (SpanSample.FILE, SpanSample.RECORDS):
                    hashes[inside := os.path.join(sample_folder("", index), name)] = span.part.hashes[name]
                    files.link_or_copy(os.path.join(span.part.folder, name), os.path.join(examples.uri, inside))
        joined.window.save(examples.uri)
        joined.table.save(examples.uri)
        facts = [
            SpanFacts(name=one.name, rows=one.rows, cached=not span.is_new, sha256=one.sha256)
            for one, span in zip(joined.window.spans, joined.spans, strict=True)
        ]
        given = {"input_files": call.parameters["input_files"], properties.SPANS: json.dumps(facts)}
        # Stock resolvers want a span on every Examples artifact, and must not take the window for one of its spans.
        properties.set_properties(examples, artifact_properties(joined.table) | given | {"span": -1})
