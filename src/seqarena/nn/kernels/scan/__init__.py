"""Compiles the body of a loop over time, written in plain PyTorch, into a kernel with gradients.

function -> tape, surroundings     the first step runs as it is, and is recorded
lowering, views, rewrites          the record becomes a graph of sums over indices
tiling, gradients                  for a few examples and heads, with its backward pass
schedule, statements               what is stored, where, and in which order
loops, machine_code                vector instructions, by LLVM
compiled, passes                   the kernels as an `Operation`
"""
