"""What `rowmill.pipeline` adds for a caller in Python: frames and functions as arguments, checks, and progress."""
