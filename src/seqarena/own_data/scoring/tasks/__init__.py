"""Scores outside predictions under a task's protocol, and exports the task for them."""
