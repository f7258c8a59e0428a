"""A hash of what a SavedModel computes. Its own files differ from run to run, in names and paths."""

import hashlib
import itertools
import os

from tensorflow.core.protobuf import saved_model_pb2

from ..storage import files

_VALUES = ("tensor", "i", "f", "b", "type")


def hash_operations(folder: str, written_in: str, captured: bool = False) -> str:
    """Of the operations and constants in its functions, apart from those that save and restore it.

    `captured` adds the constants outside its functions. Of a Keras model, those hold the layers' changing names.
    """
    saved = saved_model_pb2.SavedModel.FromString(files.read(os.path.join(folder, "saved_model.pb")))
    graph, found = saved.meta_graphs[0].graph_def, []
    functions = (one.node_def for one in graph.library.function if "_traced_" not in one.signature.name)
    for node in itertools.chain(graph.node if captured else (), *functions):
        values = [
            (name, value.SerializeToString(deterministic=True))
            for name, value in sorted(node.attr.items())
            if value.WhichOneof("value") in _VALUES or name in ("pattern", "rewrite")
            if not name.startswith("_") and not any(written_in.encode() in text for text in value.tensor.string_val)
        ]
        found.append(hashlib.sha256(repr((node.op, values)).encode()).digest())
    return hashlib.sha256(b"".join(sorted(found))).hexdigest()
