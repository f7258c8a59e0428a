"""A window of spans: each is converted alone and once, and their records are put together."""
