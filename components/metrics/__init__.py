"""Scores that merge, their names, the main metric and the baseline."""
