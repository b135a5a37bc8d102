"""Which model is better: the statistics, the decision, and its words."""
