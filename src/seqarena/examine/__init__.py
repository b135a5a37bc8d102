"""Examines a model: its leaks and other faults, its fingerprint, and its cost."""
