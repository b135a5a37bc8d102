"""Whether a layer is correct: causal, free of its batch and padding, and able to step and be saved."""
