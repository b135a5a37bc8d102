"""A user's data or Python code as a task."""
