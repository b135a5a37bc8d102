"""Long Range Arena's files, and generators of its tasks."""
