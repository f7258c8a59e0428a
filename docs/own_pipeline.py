"""An ordinary TFX pipeline on the penguins, with Rowmill's ExampleGen at its start and WeightsExporter at its end.

python docs/own_pipeline.py configs/data/penguins.csv build/own-pipeline
"""

import os
import sys
from pathlib import Path

import keras
import tensorflow as tf
from tfx import v1 as tfx

from rowmill import components

# The TFRecords are plain `tf.train.Example`s. A missing cell has no value, so it takes the default.
FEATURES = {
    "bill_length_mm": tf.io.FixedLenFeature([], tf.float32, default_value=44),
    "bill_depth_mm": tf.io.FixedLenFeature([], tf.float32, default_value=17),
    "species": tf.io.FixedLenFeature([], tf.string),
}
SPECIES = ["Adelie", "Chinstrap", "Gentoo"]


def batches(patterns):
    def parse(records):
        rows = tf.io.parse_example(records, FEATURES)
        bills = tf.stack([(rows["bill_length_mm"] - 44) / 5, (rows["bill_depth_mm"] - 17) / 2], axis=1)
        return bills, tf.argmax(rows["species"][:, None] == SPECIES, axis=1)

    return tf.data.TFRecordDataset(tf.io.gfile.glob(patterns)).shuffle(1000).batch(32).map(parse)


def run_fn(arguments: tfx.components.FnArgs):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(len(SPECIES), "softmax", name="species")])
    model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(batches(arguments.train_files), validation_data=batches(arguments.eval_files), epochs=10, verbose=2)
    model.export(arguments.serving_model_dir)
    # WeightsExporter reads this file, beside the SavedModel's folder.
    model.save(os.path.join(os.path.dirname(arguments.serving_model_dir), "model.keras"))


def create_pipeline(data: str, root: str) -> tfx.dsl.Pipeline:
    example_gen = components.ExampleGen(data={"path": data}, split={"train": 0.8, "eval": 0.2})
    examples = example_gen.outputs["examples"]
    statistics_gen = tfx.components.StatisticsGen(examples)
    schema_gen = tfx.components.SchemaGen(statistics_gen.outputs["statistics"])
    trainer = tfx.components.Trainer(
        examples=examples, schema=schema_gen.outputs["schema"], run_fn=f"{Path(__file__).stem}.run_fn"
    )
    exporter = components.WeightsExporter(trainer.outputs["model"])
    return tfx.dsl.Pipeline(
        pipeline_name="penguins",
        pipeline_root=root,
        components=[example_gen, statistics_gen, schema_gen, trainer, exporter],
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            os.path.join(root, "metadata.sqlite")
        ),
        # Beam's default runner downloads a program, and without an image TFX packs itself for workers at every step.
        beam_pipeline_args=["--runner=FnApiRunner", "--sdk_container_image=unused"],
    )


if __name__ == "__main__":
    data, root = map(os.path.abspath, sys.argv[1:])
    tfx.orchestration.LocalDagRunner().run(create_pipeline(data, root))
    print(max(Path(root).glob("WeightsExporter/weights/*/weights.csv"), key=os.path.getmtime))
