"""`rowmill run --dry-run`."""
