"""Its six tasks."""
