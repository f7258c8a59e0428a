"""`rowmill doctor` and its parts."""
