"""configs/records_classifier.yaml as a program."""

import keras
from keras import layers

from rowmill import pipeline

data = {"path": "configs/data/records_classifier", "label": "label"}
run = pipeline.run({"data": data, "model": {"classes": [0, 1, 2]}}, until="Transform")
train = pipeline.dataset(run)
inputs = train.spec.keras_inputs()
hidden = keras.Sequential([layers.Dense(10, "relu") for _ in range(3)])(inputs["numbers"])
model = keras.Model(inputs, layers.Dense(3, "softmax")(hidden))
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(train, validation_data=pipeline.dataset(run, "eval"), epochs=20)
pipeline.write_weights(model, "records_classifier")
