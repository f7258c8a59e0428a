"""`rowmill init` and its parts."""
