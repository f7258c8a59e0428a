"""The same job on stock TFX, written as its tutorials write it: `python -m benchmarks.stock convert|graph DIR ROOT`."""

import math
import os
import sys
from typing import Any

import keras
import tensorflow as tf
import tensorflow_transform as tft
from tfx import v1 as tfx
from tfx.orchestration.portable import launcher

BATCH = 4096


def preprocessing_fn(inputs: dict[str, Any]) -> dict[str, Any]:
    return {name: value if name == "label" else tft.scale_to_z_score(value) for name, value in inputs.items()}


def run_fn(arguments: Any) -> None:
    spec = tft.TFTransformOutput(arguments.transform_output).transformed_feature_spec()

    def batches(files: list[str]) -> Any:
        return tf.data.experimental.make_batched_features_dataset(
            files, BATCH, spec, lambda path: tf.data.TFRecordDataset(path, "GZIP"), "label", num_epochs=1
        )

    inputs = {name: keras.Input((1,), name=name) for name in spec if name != "label"}
    values = keras.layers.Concatenate()(list(inputs.values()))
    for units, activation in ((64, "relu"), (64, "relu"), (1, "sigmoid")):
        values = keras.layers.Dense(units, activation)(values)
    model = keras.Model(inputs, values)
    model.compile("adam", "binary_crossentropy")
    history = model.fit(batches(arguments.train_files), validation_data=batches(arguments.eval_files), verbose=0)
    assert math.isfinite(history.history["loss"][0])
    model.export(arguments.serving_model_dir)


def main(job: str, data: str, root: str) -> None:
    steps = [example_gen := tfx.components.CsvExampleGen(input_base=data).with_id("ExampleGen")]
    if job == "graph":
        examples = example_gen.outputs["examples"]
        statistics = tfx.components.StatisticsGen(examples)
        schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
        transform = tfx.components.Transform(
            examples, schema.outputs["schema"], preprocessing_fn="benchmarks.stock.preprocessing_fn"
        )
        trainer = tfx.components.Trainer(
            transform.outputs["transformed_examples"],
            transform_graph=transform.outputs["transform_graph"],
            run_fn="benchmarks.stock.run_fn",
        )
        steps += [statistics, schema, transform, trainer]
    launch = launcher.Launcher.launch

    def announced(self: Any) -> Any:
        print(self._pipeline_node.node_info.id, file=sys.stderr, flush=True)
        return launch(self)

    launcher.Launcher.launch = announced
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(os.path.join(root, "metadata.sqlite"))
    # The first keeps Beam from fetching another runner, and the second keeps TFX from packaging itself at each step.
    beam_args = ["--runner=FnApiRunner", "--sdk_container_image=unused"]
    tfx.orchestration.LocalDagRunner().run(tfx.dsl.Pipeline("stock", root, store, steps, beam_pipeline_args=beam_args))


if __name__ == "__main__":
    main(*sys.argv[1:])
