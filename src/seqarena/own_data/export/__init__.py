"""Writes a task's examples, and a run's predictions for them, under ids by which `score` knows them again."""
