"""Batches of rows, and their form on disk: TFRecords of `tf.train.Example`. Nothing here imports TensorFlow."""
