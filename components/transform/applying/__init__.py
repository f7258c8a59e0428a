"""Applies the fitted transform to every shard, and writes the blocks that the Trainer reads."""
