"""Trainer: a Keras 3 model trained from tf.data, scored, and exported with its transform."""
