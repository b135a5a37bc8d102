"""The commands `check` and `profile`, which examine a model without a task."""
