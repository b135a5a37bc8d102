"""The arena: one layer against stored baselines, on probes and real text, and the scorecard that comes of it."""
