"""A run as one HTML page, which needs neither a network nor JavaScript."""
