"""Reads a user's table, whether it is CSV, JSON, NumPy or Parquet."""
