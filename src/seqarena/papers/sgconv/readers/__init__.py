"""Readers and generators of the SGConv paper's data sets."""
