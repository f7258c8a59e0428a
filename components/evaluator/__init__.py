"""Evaluator: scores the exported model on the raw held-out rows, and blesses it or says why not."""
