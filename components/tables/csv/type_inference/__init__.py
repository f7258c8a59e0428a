"""Infers the types and formats of columns from their cells as text."""
