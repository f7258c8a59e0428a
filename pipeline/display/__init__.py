"""The terminal: progress, summaries, trees, and keeping the libraries' logs off it."""
