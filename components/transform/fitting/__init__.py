"""Fits the preprocessing on the training split: which columns are inputs, and the constants of each."""
