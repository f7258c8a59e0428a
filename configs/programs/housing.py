"""configs/housing.yaml as a program."""

import keras
from keras import layers

from rowmill import pipeline

data = {"path": "configs/data/housing", "label": "median_house_value", "drop": ["ocean_proximity"], "shards": 20}
data |= {"pack": {"inputs": {"columns": "longitude..median_income"}}, "compression": "gzip"}
split = {"files": {"train": "train_*.csv", "eval": "valid_*.csv", "test": "test_*.csv"}}
run = pipeline.run({"data": data, "split": split}, until="Transform")
train, held_out, test = (pipeline.dataset(run, name, 32) for name in ("train", "eval", "test"))
inputs = train.spec.keras_inputs()
hidden = layers.Dense(30, "relu")(inputs["numbers"])
model = keras.Model(inputs, layers.Dense(1)(hidden))
model.compile("sgd", "mse")
stop = keras.callbacks.EarlyStopping(patience=5, min_delta=0.01, restore_best_weights=True)
model.fit(train, validation_data=held_out, epochs=100, callbacks=[stop])
model.evaluate(test)
pipeline.write_weights(model, "housing")
