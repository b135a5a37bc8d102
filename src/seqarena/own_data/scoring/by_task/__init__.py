"""`score --task`: under a task's own protocol."""
