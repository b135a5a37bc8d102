"""Measurements of a model: its cost, its behaviour, and what influences its output."""
