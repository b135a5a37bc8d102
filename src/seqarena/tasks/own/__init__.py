"""Tasks made of a user's own data or code."""
