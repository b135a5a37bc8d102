"""Examines a model: its size, how it must be run, its leaks and other faults, its fingerprint, and its cost."""
