"""Each metric's one definition, as a formula over totals that add up over batches, processes and rows."""
