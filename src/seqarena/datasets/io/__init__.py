"""Opens files: text, archives and Parquet."""
