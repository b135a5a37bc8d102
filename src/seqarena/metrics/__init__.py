"""Metrics as totals that add up over batches and processes."""
