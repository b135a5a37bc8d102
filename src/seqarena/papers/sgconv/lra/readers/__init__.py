"""Readers of its official files."""
