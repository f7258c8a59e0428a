"""tensorflow-transform's saved graph, and its notes on tensors."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform import annotators, graph_context, schema_inference
from tensorflow_transform.saved import saved_transform_io_v2
from tensorflow_transform.tf_metadata import metadata_io


def load_graph(folder: str) -> tuple[Any, dict[str, Any]]:
    """The graph as a function of raw tensors, and its tables and files, which an export must track.

    TFT's public Keras layer does no more than this, and exporting it traces the whole graph several times over.
    """
    loader = saved_transform_io_v2.SavedModelLoader(folder)
    return loader.apply_transform_model, dict(vars(loader))


def save_graph(preprocessing_fn: Callable[[Any], Any], type_specs: Mapping[str, Any], folder: str) -> None:
    """Writes what `WriteTransformFn` does, for a function with no analyzers and no notes on its outputs.

    `AnalyzeDataset` would run a Beam pipeline, trace the function four times, and copy each input and the graph.
    """
    module = tf.Module()  # It gets what `tft.make_and_track_object` makes under a name.
    with graph_context.TFGraphContext(module, None, None), annotators.object_tracker_scope(annotators.ObjectTracker()):
        function = tf.function(lambda inputs: preprocessing_fn(inputs), input_signature=[type_specs], autograph=False)
        module.transform_fn = function.get_concrete_function()
    tf.saved_model.save(module, os.path.join(folder, tft.TFTransformOutput.TRANSFORM_FN_DIR), signatures={})
    outputs = module.transform_fn.structured_outputs
    schema = schema_inference.infer_feature_schema_v2(outputs, dict, evaluate_schema_overrides=True)
    metadata_folder = os.path.join(folder, tft.TFTransformOutput.TRANSFORMED_METADATA_DIR)
    metadata_io.write_metadata(tft.DatasetMetadata(schema), metadata_folder)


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
