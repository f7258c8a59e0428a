"""The graph of a Keras model, its lazy building, its export, and KerasTuner's oracles."""

from typing import Any


def producer_of(tensor: Any) -> tuple[Any, Any]:
    """The layer or operation that made a symbolic tensor, and that call of it."""
    operation, place = tensor._keras_history[:2]
    return operation, operation._inbound_nodes[place]


def last_call(layer: Any) -> Any:
    """The layer's latest call, which has `input_tensors` and `output_tensors`.

    A layer that was taken out of a Sequential also has an earlier call, in that model.
    """
    return layer._inbound_nodes[-1]


def count_calls(layer: Any, model: Any) -> int:
    """How often a functional model calls the layer."""
    calls_by_depth = getattr(model, "_nodes_by_depth", {})
    return sum(call.operation is layer for calls in calls_by_depth.values() for call in calls)


def sublayers(layer: Any) -> list[Any]:
    """The layers directly inside a layer, in the order of its weights. Only a model has them as `layers`."""
    return layer._flatten_layers(include_self=False, recursive=False)


def build_from_batch(model: Any, batch: Any) -> None:
    """Builds a compiled model's loss and metrics, and keeps `fit` from doing so.

    For a mirrored model, `fit` would add up the devices' shares of a batch, which fails unless they are the same size.
    """
    model._symbolic_build(data_batch=batch)
    model._maybe_symbolic_build = lambda **_: None


def look_up_in_place(embedding: Any) -> None:
    """Makes an Embedding layer read only the rows that it is asked for, on TensorFlow.

    Keras reads the whole table first, and TensorFlow copies a table for that once it has been updated row by row.
    """
    import tensorflow as tf

    embedding.call = lambda rows: tf.gather(embedding.embeddings.value, rows)


def keep_in_archive(archive: Any, **functions: Any) -> None:
    """Saves functions as attributes of the loaded model. An endpoint would also be a signature."""
    for name, function in functions.items():
        setattr(archive._tf_trackable, name, function)


def keep_trials_in(oracle: Any, folder: str) -> None:
    """Gives a KerasTuner oracle a folder for its trials, so that it works without a Tuner around it."""
    oracle._set_project_dir(folder, "trials")
