"""What steps hand each other. Each format has one reader and one writer, and importing it loads nothing heavy.

A field's name is a key in stored JSON, so it cannot be renamed. Its comment says what it means.
"""
