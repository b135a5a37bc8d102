"""`scan` beside the Python loop and `jax.lax.scan`, forward and backward, on the same steps and numbers.

    python benchmarks/scan.py [--steps delta_rule,lstm] [--sizes 8x64x4x16,...]

A size is batch × length × heads × channels of a head. JAX is timed if it is installed (`pip install jax`). It gets its
inputs with time first, `jit`, and the better of with and without `checkpoint`.
"""

import argparse
import importlib.util
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from scan_steps import CASES, Case
from timing import machine
from torch import Tensor
from torch.utils._pytree import tree_map

from seqarena.nn import scan
from seqarena.nn.kernels.denormals import flushed_denormals
from seqarena.utils.allocator import keep_large_blocks

Run = Callable[[], list[Any]]


def python_loop(step: Callable[..., Any], state: Any, *inputs: Tensor) -> tuple[Tensor, Any]:
    """With `unbind`, which is much faster in the backward pass than `x[:, t]`."""
    outputs = []
    for at_t in zip(*(each.unbind(1) for each in inputs), strict=True):
        output, state = step(state, *at_t)
        outputs.append(output)
    return torch.stack(outputs, dim=1), state


def by_torch(run: Callable[..., Any], case: Case, incoming: Tensor) -> list[Tensor]:
    y, _ = run(case.torch_step(), case.state, *case.inputs)
    return [y, *torch.autograd.grad(y, [*case.weights, *case.inputs], incoming)]


def by_jax(case: Case, incoming: Tensor, recompute: bool) -> Run:
    import jax
    from jax import numpy as jnp

    ops = SimpleNamespace(
        einsum=jnp.einsum, tanh=jnp.tanh, sigmoid=jax.nn.sigmoid, exp=jnp.exp, maximum=jnp.maximum,
        logsigmoid=jax.nn.log_sigmoid, quarters=lambda x: jnp.split(x, 4, -1),
    )  # fmt: skip

    def outputs(state: Any, weights: Any, inputs: Any) -> Any:
        def body(state: Any, at_t: Any) -> Any:
            return case.step(ops, weights, state, *at_t)[::-1]

        return jax.lax.scan(jax.checkpoint(body) if recompute else body, state, inputs)[1]

    @jax.jit
    def both_passes(state: Any, weights: Any, inputs: Any, incoming: Any) -> Any:
        y, pull_back = jax.vjp(partial(outputs, state), weights, inputs)
        return [y, *jax.tree.leaves(pull_back(incoming))]

    tensors = case.state, case.weights, [each.transpose(0, 1) for each in case.inputs], incoming.transpose(0, 1)
    arguments = tree_map(lambda each: jnp.array(each.detach().numpy()), tensors)
    return lambda: jax.block_until_ready(both_passes(*arguments))


def medians(runs: list[Run], rounds: int, clock: Callable[[], float]) -> list[float]:
    """They take turns. Each turn is a few calls, of which the first lets the other's threads go to sleep."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for run, own in zip(runs, times, strict=True):
            turn, calls = time.perf_counter(), []
            while not calls or (len(calls) < 2 and calls[0] < 0.1) or time.perf_counter() - turn < 0.05:
                started = clock()
                run()
                calls.append(clock() - started)
            own.append(statistics.median(calls[1:] or calls))
    return [statistics.median(own) for own in times]


def row(name: str, size: str, rounds: int, clock: Callable[[], float], has_jax: bool) -> str:
    case = CASES[name](*map(int, size.split("x")))
    with torch.no_grad():
        incoming = torch.randn_like(python_loop(case.torch_step(), case.state, *case.inputs)[0])
    runs = [partial(by_torch, each, case, incoming) for each in (scan, python_loop)]
    started, found = clock(), runs[0]()
    first_call, wanted = clock() - started, runs[1]()
    error = max(((a - b).abs().max() / b.abs().max()).item() for a, b in zip(found, wanted, strict=True))
    for recompute in (False, True) if has_jax else ():
        runs.append(by_jax(case, incoming, recompute))
        torch.testing.assert_close(
            torch.tensor(runs[-1]()[0].__array__()).transpose(0, 1), wanted[0], atol=1e-3, rtol=0
        )
    ours, loop, *of_jax = medians(runs, rounds, clock)
    against_jax = f"{min(of_jax) / ours:.1f}" if has_jax else "not installed"
    return (
        f"| {name} | {size} | {1e3 * ours:.1f} | {loop / ours:.1f} | {against_jax} | {first_call:.1f} | {error:.0e} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", default=",".join(CASES))
    parser.add_argument("--sizes", default="16x64x2x16,8x256x4x32,16x128x4x64,7x300x3x40")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for one core of a busy machine")
    options = parser.parse_args()
    keep_large_blocks()
    torch.manual_seed(0)
    clock, has_jax = time.process_time if options.cpu_time else time.perf_counter, bool(importlib.util.find_spec("jax"))
    print(f"{machine('cpu')}\n\n| Step | Size | scan, ms | Times the loop | Times JAX | First call, s | Error |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as os.environ["SEQARENA_CACHE"], flushed_denormals():
        for name in options.steps.split(","):
            for size in options.sizes.split(","):
                print(row(name, size, options.rounds, clock, has_jax), flush=True)


if __name__ == "__main__":
    main()
