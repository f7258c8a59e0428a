"""What held-out rows decide once the network is trained, and what they show about it."""
