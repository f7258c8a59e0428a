"""`rowmill predict` and its parts."""
