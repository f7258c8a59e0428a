"""Predicting with an exported model: loading it, reading given rows, batches and explanations."""
