"""Feeds the transform graph: labels, lists and tokens."""
