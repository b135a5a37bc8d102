"""`score --metric`: against targets that the user supplies."""
