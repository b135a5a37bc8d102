"""Readers of the TCN paper's data sets."""
