"""The HTTP server of `rowmill serve`."""
