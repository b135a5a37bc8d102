"""Predictions made anywhere: exporting a task for them, reading them, and scoring them. NumPy only."""
