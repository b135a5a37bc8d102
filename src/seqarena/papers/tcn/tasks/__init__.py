"""The tasks of the TCN paper."""
