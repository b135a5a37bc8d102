"""A table's cells as numbers, labels or times."""
