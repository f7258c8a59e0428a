"""What the ExampleValidator would refuse, and is known before any data is read."""

from .conformance import read_pinned_schema

__all__ = ["read_pinned_schema"]
