"""configs/linear_records.yaml as a program. The last line puts the weights in the columns' own units."""

import keras
from keras import layers

from rowmill import pipeline

run = pipeline.run("configs/data/linear_records", label="Y", until="Transform")
train = pipeline.dataset(run, batch_size=1024)
inputs = train.spec.keras_inputs()
model = keras.Model(inputs, layers.Dense(train.spec.outputs)(inputs["numbers"]))
model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.03, 1000)), "mse")
model.fit(train.repeat(), steps_per_epoch=1000)
pipeline.write_weights(model, "linear_records")
coefficients = model.get_weights()[0] * train.spec.labels[0].scales / [[number.scale] for number in train.spec.numbers]
