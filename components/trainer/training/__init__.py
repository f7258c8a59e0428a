"""The fit loop and what it needs: its input, objective, devices, checkpoints and held-out scores."""
