"""Corpora and labelled texts."""
