"""What can be done with trained weights: `eval`, `predict` and `submission`."""
