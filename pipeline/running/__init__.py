"""The graph, and running it node by node with a cache, checkpoints and recovery."""
