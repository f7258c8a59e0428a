"""What the ExampleValidator would refuse, and is known before any data is read."""

__all__ = ["read_pinned_schema"]
