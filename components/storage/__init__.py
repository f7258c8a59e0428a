"""Files, buckets and locks, and the one rule for what may be overwritten."""
