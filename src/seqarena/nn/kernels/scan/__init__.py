"""Compiles the body of a loop over time, written in plain PyTorch, into a kernel with gradients."""
