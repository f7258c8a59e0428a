"""Asks an exported model, and feeds the transform graph."""
