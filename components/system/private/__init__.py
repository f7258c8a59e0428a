"""Every use of a part of a library that is not public. tests/unit/test_private_parts.py fails when one moves."""
