"""Gradient-boosted trees, which join the network's members."""
