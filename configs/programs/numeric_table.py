"""configs/numeric_table.yaml as a program."""

import keras
from keras import layers
from keras.regularizers import L2

from rowmill import pipeline

data = {"path": "configs/data/numeric_table.csv", "label": "col0", "header": False, "compression": "zlib"}
run = pipeline.run({"data": data}, until="Transform")
train = pipeline.dataset(run, batch_size=16384)
inputs = train.spec.keras_inputs()
hidden = layers.Dense(100, "relu", kernel_regularizer=L2(0.0001))(inputs["numbers"])
hidden = layers.Dense(10, "relu", kernel_regularizer=L2(0.0001))(hidden)
model = keras.Model(inputs, layers.Dense(1, "sigmoid")(hidden))
model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy", metrics=["auc"])
model.fit(train, validation_data=pipeline.dataset(run, "eval"), epochs=25)
pipeline.write_weights(model, "numeric_table")
