"""Scoring any labelled table with the Evaluator's code. It is no part of that step, which reads only records."""
