"""Finds, fetches, caches and reads data. NumPy only."""
