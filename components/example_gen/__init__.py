"""ExampleGen: CSV or TFRecords in, split and sharded `tf.train.Example`s out."""
