"""User code for stock TFX components, as their tutorials write it."""

import json

import keras
import tensorflow as tf
import tensorflow_transform as tft


def preprocessing_fn(inputs):
    return {"year": tft.scale_to_z_score(inputs["year"]), "island": tft.compute_and_apply_vocabulary(inputs["island"])}


def run_fn(arguments):
    from tfx_bsl.public import tfxio

    schema = tft.TFTransformOutput(arguments.transform_output).transformed_metadata.schema
    options = tfxio.TensorFlowDatasetOptions(batch_size=32, num_epochs=1, label_key="rowmill_label")
    batches = arguments.data_accessor.tf_dataset_factory(arguments.train_files, options, schema)
    batches = batches.map(lambda inputs, label: (inputs["numbers"], label))
    model = keras.Sequential(
        [keras.Input(batches.element_spec[0].shape[1:]), keras.layers.Dense(3, "softmax", name="classes")]
    )
    model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"])
    accuracy = model.fit(batches, epochs=5, verbose=0).history["accuracy"][-1]
    model.export(arguments.serving_model_dir)
    model.save(f"{arguments.serving_model_dir}/../model.keras")
    with tf.io.gfile.GFile(f"{arguments.model_run_dir}/seen.json", "w") as file:
        json.dump({"rows": sum(len(label) for _, label in batches), "accuracy": accuracy}, file)
