"""Tables that SQL makes: over named files in DuckDB, or in a database."""
