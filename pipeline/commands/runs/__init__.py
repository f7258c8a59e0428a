"""`rowmill runs`."""
