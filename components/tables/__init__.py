"""Reads the user's table as batches of typed rows. `table.py` is the interface, which each source implements."""
