"""A training loop for `train.function`: a subclassed classifier, trained with a GradientTape."""

import keras
import tensorflow as tf


class Classifier(keras.Model):
    def __init__(self, embedding_rows, classes):
        super().__init__()
        self.embedding = keras.layers.Embedding(embedding_rows, 4)
        self.flatten = keras.layers.Flatten()
        self.hidden = keras.layers.Dense(32, "relu")
        self.logits = keras.layers.Dense(classes)

    def call(self, inputs):
        embedded = self.flatten(self.embedding(inputs["categories"]))
        return self.logits(self.hidden(tf.concat([inputs["numbers"], embedded], 1)))


def train_model(given):
    model = Classifier(given.spec.embedding_rows, len(given.spec.labels[0].classes))
    optimizer = keras.optimizers.Adam(0.01)
    cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    @tf.function
    def step(inputs, label):
        with tf.GradientTape() as tape:
            loss = cross_entropy(label, model(inputs, training=True))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    for _ in range(10):
        losses = [step(inputs, label) for inputs, label in given.train]
        given.log_epoch({"loss": tf.reduce_mean(losses)})
    return model
