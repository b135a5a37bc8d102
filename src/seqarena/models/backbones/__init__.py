"""Whole networks that are no plain stack: the hosts, the Neural GPUs and their baselines."""
