"""The parts of `predict`: answering rows, comparing them with training, and writing the answers."""
