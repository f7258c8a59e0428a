"""What a sample of the rows shows about how to split them: ids, groups, and an order in time."""
