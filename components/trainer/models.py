"""The built-in models and their compile step, in Keras 3 alone, so that they run on any backend."""

import math
from dataclasses import dataclass

import keras

from .options import ModelOptions, TrainOptions


@dataclass(frozen=True)
class Shape:
    """What a model takes and gives."""

    numbers: int
    categories: int
    embedding_rows: int
    task: str
    outputs: int


@dataclass(frozen=True)
class Schedule:
    rows: int
    batch_size: int
    steps: int  # In all.

    @classmethod
    def of(cls, rows: int, options: TrainOptions) -> "Schedule":
        batch_size = options.batch_size or min(4096, max(32, 2 ** round(math.log2(max(rows, 1) / 256))))
        epochs = options.epochs or min(60, math.ceil(4e6 / rows))
        return cls(rows, batch_size, options.steps or epochs * math.ceil(rows / batch_size))

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.rows / self.batch_size)

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.steps_per_epoch)

    def rows_in(self, epoch: int) -> int:
        return min(self.rows, (self.steps - epoch * self.steps_per_epoch) * self.batch_size)


def build_model(shape: Shape, options: ModelOptions, precision: str = "float32") -> keras.Model:
    """Every layer is named here: Keras would number them by what else the process has built."""
    is_linear, inputs, parts = options.type == "linear", {}, []
    if shape.numbers:
        inputs["numbers"] = keras.Input((shape.numbers,), name="numbers")
        parts.append(inputs["numbers"])
    if shape.categories:
        inputs["categories"] = keras.Input((shape.categories,), dtype="int32", name="categories")
        # With a number for each output, a linear model can give every category any effect on every output.
        size = shape.outputs if is_linear else options.embedding_size
        # A row that training never touches, such as that of unknown values, stays at zero and so says nothing.
        embedding = keras.layers.Embedding(shape.embedding_rows, size, "zeros", name="embedding", dtype=precision)
        parts.append(keras.layers.Flatten(name="flatten", dtype=precision)(embedding(inputs["categories"])))
    values = keras.layers.Concatenate(name="concatenate", dtype=precision)(parts) if len(parts) > 1 else parts[0]
    for number, units in enumerate([] if is_linear else options.hidden, 1):
        # With categories alone the inputs start at zero, where a ReLU with no bias has no gradient.
        bias = keras.initializers.Constant(0.01)
        values = keras.layers.Dense(
            units, options.activation, bias_initializer=bias, name=f"hidden_{number}", dtype=precision
        )(values)
        if options.dropout:
            values = keras.layers.Dropout(options.dropout, name=f"dropout_{number}", dtype=precision)(values)
    activation = {"regression": None, "binary": "sigmoid", "multi-class": "softmax"}[shape.task]
    return keras.Model(
        inputs, keras.layers.Dense(shape.outputs, activation, name="output", dtype="float32")(values), name=options.type
    )


def compile_model(
    model: keras.Model, task: str, options: TrainOptions, schedule: Schedule, xla: bool, steps_per_execution: int = 64
) -> None:
    rate = options.learning_rate or (0.03 if model.name == "linear" else 0.003)
    optimizer = keras.optimizers.Adam(
        keras.optimizers.schedules.CosineDecay(rate, schedule.steps) if options.schedule == "cosine" else rate
    )
    if any(layer.compute_dtype == "float16" for layer in model.layers):
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    losses = {
        "regression": "mean_squared_error",
        "binary": "binary_crossentropy",
        "multi-class": "sparse_categorical_crossentropy",
    }
    metrics = [] if task == "regression" else ["accuracy"]
    model.compile(optimizer, losses[task], metrics=metrics, jit_compile=xla, steps_per_execution=steps_per_execution)
