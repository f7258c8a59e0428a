"""WeightsExporter: a model and its preprocessing as CSV files that need no TensorFlow to use."""
