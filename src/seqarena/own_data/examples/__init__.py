"""A user's table, text, recordings or Python function as examples with targets and splits."""
