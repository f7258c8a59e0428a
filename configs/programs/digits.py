"""configs/digits.yaml as a program. An image lies flat in `numbers`, and `spec.grid` is its shape."""

import keras
from keras import layers
from keras.regularizers import L2

from rowmill import pipeline

image = {"columns": "col1..col784", "shape": [28, 28, 1]}
data = {"path": "configs/data/digits.csv", "label": "col0", "header": False, "pack": {"image": image}}
run = pipeline.run({"data": data, "features": {"numbers": "min_max"}}, until="Transform")
train = pipeline.dataset(run, batch_size=256)
inputs = train.spec.keras_inputs()
values = layers.Reshape(train.spec.grid)(inputs["numbers"])
values = layers.Conv2D(3, 28, padding="same", activation="relu", kernel_regularizer=L2(0.001))(values)
values = layers.Dropout(0.09)(layers.Flatten()(values))
model = keras.Model(inputs, layers.Dense(10, "softmax")(values))
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(train, validation_data=pipeline.dataset(run, "eval"), epochs=5)
pipeline.write_weights(model, "digits")
