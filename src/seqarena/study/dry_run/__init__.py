"""The time and memory that an experiment would take."""
