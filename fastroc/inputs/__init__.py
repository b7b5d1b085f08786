"""Arrays, tables and files, turned into checked batches."""
