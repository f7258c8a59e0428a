"""ExampleGen: a table or a query's result in, split and sharded `tf.train.Example`s out."""
