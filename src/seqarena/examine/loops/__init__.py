"""Python loops over time in a user's layer: finding them, and rewriting them for `scan`."""
