"""Tuned kernels. Each has a plain twin in the tests."""
