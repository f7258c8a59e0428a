"""Exports a trained model with its transform as a SavedModel."""
