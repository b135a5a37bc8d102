"""Compiles the body of a loop over time, written in plain PyTorch, into a kernel with gradients. In order:

- function, tape, surroundings: the first step runs as it is, and is recorded. own_steps does that for our recurrences.
- lowering, views, pointwise, rewrites, contraction: the record becomes a graph of sums over indices.
- tiling, gradients: it is cut down to a few examples and heads, and given its backward pass.
- schedule, inlining, storage, statements, fusion: what is stored, where, and in which order.
- blocking, loops, machine_code: vector instructions, by LLVM.
- compiled, passes, kernel_cache: the kernels as an `Operation`.
"""
