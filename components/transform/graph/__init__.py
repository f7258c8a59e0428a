"""Builds the tensorflow-transform graph from the fitted preprocessing, or from a user's own function."""
