"""A hash of what a SavedModel computes. Its own files differ from run to run, in names and paths."""

import hashlib
import os
from typing import Any

from tensorflow.core.protobuf import saved_model_pb2

from ..storage import files

# The kinds of attribute that hold values. Others hold names of functions and nodes, which vary.
_VALUE_KINDS = ("tensor", "i", "f", "b", "type")
# The text attributes that are no names: a regular expression and its replacement.
_REGEX_ATTRIBUTES = ("pattern", "rewrite")


def hash_operations(folder: str, written_in: str, captured: bool = False) -> str:
    """A SHA-256 of the operations and constants in a SavedModel's functions, apart from saving and restoring.

    Constants that hold the path `written_in` are left out. `captured` adds the constants outside its functions. In a
    Keras model, those hold the layers' changing names.
    """
    saved = saved_model_pb2.SavedModel.FromString(files.read(os.path.join(folder, "saved_model.pb")))
    graph = saved.meta_graphs[0].graph_def
    nodes = []
    if captured:
        nodes += graph.node
    for function in graph.library.function:
        if "_traced_" not in function.signature.name:
            nodes += function.node_def
    return hashlib.sha256(b"".join(sorted(_hash_node(node, written_in) for node in nodes))).hexdigest()


def _hash_node(node: Any, written_in: str) -> bytes:
    attributes = []
    for name, value in sorted(node.attr.items()):
        is_value = value.WhichOneof("value") in _VALUE_KINDS or name in _REGEX_ATTRIBUTES
        if not is_value or name.startswith("_"):
            continue
        if not any(written_in.encode() in text for text in value.tensor.string_val):
            attributes.append((name, value.SerializeToString(deterministic=True)))
    return hashlib.sha256(repr((node.op, attributes)).encode()).digest()
