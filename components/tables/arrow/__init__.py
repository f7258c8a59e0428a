"""Tables whose files carry their own types: Parquet, Arrow IPC and JSON Lines. All are read as Arrow arrays."""
