"""The contracts between tasks, models and training, and the registry of what is built in."""
