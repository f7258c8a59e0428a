"""`rowmill reproduce` and its parts."""
