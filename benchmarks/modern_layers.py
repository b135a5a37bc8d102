"""Time today's layers, forward and backward, beside mambapy's and transformers' forms of the same work.

Each pair is first shown to give the same outputs and gradients. Both sides take turns in one process, under the same
allocator and with denormals flushed. Where a peer has a size of chunk to choose, it gets its fastest.
Run it on an idle machine: python benchmarks/modern_layers.py
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import torch
from mambapy.mamba import MambaBlock, MambaConfig
from timing import Step, machine, peak_bytes_of, take_turns
from torch import Tensor
from torch.nn import functional
from transformers.models.mamba import modeling_mamba
from transformers.models.mamba2.modeling_mamba2 import mamba2_chunk_scan
from transformers.models.qwen3_5.modeling_qwen3_5 import torch_chunk_gated_delta_rule
from transformers.utils import logging

from seqarena import nn
from seqarena.nn.kernels.denormals import flushed_denormals
from seqarena.nn.kernels.linear_attention import linear_attention
from seqarena.nn.kernels.selective_scan import selective_scan
from seqarena.utils.allocator import keep_large_blocks

POSITIONS = 4096  # in a batch
CHUNKS = (16, 32, 64, 128, 256)

Form = Callable[..., Tensor]
Case = tuple[list[Tensor], Form, dict[str, Form]]
"""The inputs, our form, and the peers' by name."""


def mamba_scan(batch: int, length: int, width: int) -> Case:
    block, inner = MambaBlock(MambaConfig(width, 1)), 2 * width
    x, delta, (B, C) = torch.randn(batch, length, inner), steps(batch, length, inner), torch.randn(2, batch, length, 16)

    def ours(x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
        return selective_scan(x, delta, A.T, B, C)[0] + D * x

    return [x, delta, -block.A_log.exp(), B, C, block.D], ours, {"mambapy": block.selective_scan}


def mamba_layer(batch: int, length: int, width: int) -> Case:
    """transformers is timed with mambapy's scan switched on. Its own loop over positions is far slower."""
    ours, block = nn.Mamba(width), MambaBlock(MambaConfig(width, 1))
    mixer = modeling_mamba.MambaMixer(modeling_mamba.MambaConfig(hidden_size=width, use_mambapy=True), 0)
    for peer in (block, mixer):
        peer.load_state_dict(ours.state_dict())
    return [torch.randn(batch, length, width)], ours, {"mambapy": block, "transformers": mixer}


def gated_delta_rule(batch: int, length: int, width: int) -> Case:
    _, keys, values = (size // 2 for size in nn.GatedDeltaNet(width).rule.sizes)
    q, k = functional.normalize(torch.randn(2, batch, length, 2, keys), dim=-1)
    inputs = [q, k, torch.randn(batch, length, 2, values), -steps(batch, length, 2), torch.rand(batch, length, 2)]

    def ours(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> Tensor:
        return linear_attention(q * keys**-0.5, k, v, g[..., None], beta)[0]

    def theirs(chunk: int, *inputs: Tensor) -> Tensor:
        return torch_chunk_gated_delta_rule(*inputs, chunk_size=chunk)[0]

    return inputs, ours, {f"transformers, chunks of {chunk}": partial(theirs, chunk) for chunk in CHUNKS}


def mamba2_core(batch: int, length: int, width: int, states: int | None = None) -> Case:
    layer = nn.Mamba2(width, state=states)
    heads, (inner, states, _) = layer.heads, layer.sizes
    x, (B, C) = torch.randn(batch, length, heads, inner // heads), torch.randn(2, batch, length, 1, states)

    def ours(x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
        return linear_attention(C, B, delta[..., None] * x, (delta * A)[..., None])[0]

    peers = {f"transformers, chunks of {chunk}": partial(mamba2_chunk_scan, chunk_size=chunk) for chunk in CHUNKS}
    return [x, steps(batch, length, heads), -layer.A_log.exp(), B, C], ours, peers


CASES: dict[str, Callable[[int, int, int], Case]] = {
    "Mamba's scan": mamba_scan,
    "Mamba layer": mamba_layer,
    "Gated delta rule": gated_delta_rule,
    "Mamba-2's core": mamba2_core,
    "Mamba-2's core, 128 states": partial(mamba2_core, states=128),
}


def steps(*shape: int) -> Tensor:
    return 10 ** (-1 - 2 * torch.rand(shape))


def checked_steps(inputs: list[Tensor], forms: list[Form]) -> Iterator[Step]:
    inputs = [each.detach().requires_grad_() for each in inputs]
    gradient = torch.randn_like(forms[0](*inputs))

    def step(form: Form) -> list[Tensor]:
        for each in (*inputs, *getattr(form, "parameters", list)()):
            each.grad = None
        (y := form(*inputs)).backward(gradient)
        return [y.detach(), *(each.grad for each in inputs)]

    for form in forms:
        for got, wanted in zip(step(form), step(forms[0]), strict=True):
            torch.testing.assert_close(got, wanted, rtol=0, atol=1e-3 * wanted.abs().max().item())
        yield partial(step, form)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", default="", help="the start of a row's name")
    options = parser.parse_args()
    keep_large_blocks()
    logging.set_verbosity_error()
    print(machine("cpu"))
    for (name, case), width, length in product(CASES.items(), (64, 128), (256, 1024)):
        if not name.startswith(options.only):
            continue
        inputs, ours, peers = case(POSITIONS // length, length, width)
        with flushed_denormals():
            all_steps = list(checked_steps(inputs, [ours, *peers.values()]))
            own, *others = take_turns(all_steps, options.rounds, "cpu")
            best = others.index(min(others))
            memory = peak_bytes_of(all_steps[0]) / peak_bytes_of(all_steps[1 + best])
        print(
            f"{name:26} width {width:3}, {POSITIONS // length:2} × {length:5,}  {own * 1e3:6.1f} ms  "
            f"{others[best] / own:5.1f} times as fast, in {memory:4.0%} of the memory, as {list(peers)[best]}"
        )


if __name__ == "__main__":
    main()
