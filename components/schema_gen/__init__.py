"""SchemaGen: the schema that TFDV infers, corrected by exact counts."""
