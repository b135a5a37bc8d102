"""Renders an analysis for the terminal and as files."""
