"""Reads files of predictions and targets."""
