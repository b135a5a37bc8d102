"""The Neural GPU, its successor and the paper's baselines."""
