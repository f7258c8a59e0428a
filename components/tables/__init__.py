"""Reads the user's table, CSV or TFRecords, as batches of typed rows. ExampleGen and `predict` share it."""
