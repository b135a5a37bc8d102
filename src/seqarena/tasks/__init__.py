"""A folder for each family of tasks, and the base classes that they share."""
