"""Builds the Keras models, and chooses the inputs that they add."""
