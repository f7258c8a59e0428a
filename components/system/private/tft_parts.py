"""tensorflow-transform's saved graph, and its notes on tensors."""

from typing import Any

import tensorflow as tf
from tensorflow_transform import schema_inference
from tensorflow_transform.saved import saved_transform_io_v2


def load_graph(folder: str) -> tuple[Any, dict[str, Any]]:
    """The graph as a function of raw tensors, and its tables and files, which an export must track.

    TFT's public Keras layer does no more than this, and exporting it traces the whole graph several times over.
    """
    loader = saved_transform_io_v2.SavedModelLoader(folder)
    return loader.apply_transform_model, dict(vars(loader))


def pass_on_range(source: Any, target: Any) -> None:
    """Gives `target` the range that TFT has noted for `source`, such as a vocabulary's size."""
    names = (
        schema_inference._TF_METADATA_TENSOR_COLLECTION,
        schema_inference._TF_METADATA_TENSOR_MIN_COLLECTION,
        schema_inference._TF_METADATA_TENSOR_MAX_COLLECTION,
    )
    for annotated, low, high in zip(*map(tf.compat.v1.get_collection, names), strict=True):
        if annotated is source:
            schema_inference.set_tensor_schema_override(target, low, high)
