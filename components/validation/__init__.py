"""Compares data with earlier data: for ExampleValidator, `predict` and `serve` alike."""
