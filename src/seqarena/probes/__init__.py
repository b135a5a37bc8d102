"""Measurements of a model that need no training."""
