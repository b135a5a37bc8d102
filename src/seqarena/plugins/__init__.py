"""A user's code: how it is imported, what it depends on, and whether it is trusted."""
