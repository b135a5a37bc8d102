"""Baselines that cost next to nothing, fitted to the training split of the data that a user brings."""
