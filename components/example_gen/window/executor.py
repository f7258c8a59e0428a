"""ExampleGen's executor for a window. Its output is the whole window, and each span is a part on the shelf."""

import json
import os
from typing import Any

from ...executors import properties, span_cache
from ...executors.base import Call, StepExecutor
from ...formats.examples import REJECTS, SAMPLES, InputFile
from ...formats.window import Sample, SpanFacts, sample_folder
from ...storage import files
from ...system.errors import DataError
from ...workers.tasks import Workers
from ..conversion import properties_of
from ..plan import Request
from .listing import list_window
from .span import alone, identity_of
from .whole import convert_window, files_of, hashed_spans


class WindowExecutor(StepExecutor):
    INCIDENTAL = (REJECTS, SAMPLES)

    @staticmethod
    def identify(parameters: dict[str, Any]) -> Any:
        request = Request.of(parameters)
        found = list_window(request.data)
        hashed = hashed_spans(request, found, span_cache.lent(""))
        parameters["input_files"] = json.dumps([file for own in hashed for file in own])
        parameters["last_span"] = found.spans[-1].name
        spans = [
            (span.name, span.version, identity_of(alone(request, span), own)["files"])
            for span, own in zip(found.spans, hashed, strict=True)
        ]
        return identity_of(request, []) | {"files": spans, "notes": [note.text for note in found.notes]}

    def run(self, call: Call) -> None:
        if "input_files" not in call.parameters:  # A stock runner does not ask for it.
            self.identify(call.parameters)
        request, examples = Request.of(call.parameters), call.outputs["examples"]
        # A span that has arrived since the hashing waits for the next run.
        found = list_window(request.data.model_copy(update={"until": call.parameters["last_span"]}))
        known: dict[str, InputFile] = {file["path"]: file for file in json.loads(call.parameters["input_files"])}
        paths = [[path for _, path in files_of(request, span)] for span in found.spans]
        if changed := sorted(known.keys() ^ {path for own in paths for path in own}):
            raise DataError(f"{changed[0]} came or went while the spans were read. Run again.")
        inputs = [[known[path] for path in own] for own in paths]
        with files.scratch(examples.uri) as scratch:
            workers = Workers(scratch, call.beam_args)
            joined = convert_window(request, found, inputs, span_cache.lent(scratch), examples.uri, workers)
            hashes = call.hashes["examples"] = {shard.path: shard.sha256 for shard in joined.table.whole.shards}
            for index, span in enumerate(joined.spans):
                for name in (Sample.FILE, Sample.RECORDS):
                    hashes[inside := os.path.join(sample_folder("", index), name)] = span.part.hashes[name]
                    files.link(os.path.join(span.part.folder, name), os.path.join(examples.uri, inside))
        joined.window.save(examples.uri)
        joined.table.save(examples.uri)
        facts = [
            SpanFacts(name=one.name, rows=one.rows, cached=not span.is_new, sha256=one.sha256)
            for one, span in zip(joined.window.spans, joined.spans, strict=True)
        ]
        given = {"input_files": call.parameters["input_files"], properties.SPANS: json.dumps(facts)}
        # Stock resolvers want a span on every Examples artifact, and must not take the window for one of its spans.
        properties.put(examples, properties_of(joined.table) | given | {"span": -1})
