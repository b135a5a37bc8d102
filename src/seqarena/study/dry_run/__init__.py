"""The time and memory that a study would take."""
