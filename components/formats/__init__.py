"""What steps hand each other. Each format has one reader and one writer, and importing it loads nothing heavy."""
