"""Whether the entrants of a table met on equal terms."""
