"""Reads predictions that were made anywhere, and scores them. NumPy only."""
