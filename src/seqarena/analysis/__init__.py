"""From run records to tables and verdicts. It needs no torch."""
