"""Time a training step (forward, backward and Adam) against a peer or the plain form, side by side in one run.

Both sides get the same sizes, batch, threads, allocator settings and flushed denormals. They take turns, and the
median step counts. Run it on an idle machine: python benchmarks/training_step.py
"""

import argparse
import statistics
from collections.abc import Iterator

import torch
from timing import Step, machine, seconds, trainer
from torch import nn

from seqarena.core.allocator import keep_large_blocks
from seqarena.models.backbone import Site
from seqarena.models.recurrent import GatedFields, Gru, RecurrentFields, Rnn
from seqarena.nn import TCN
from seqarena.ops.denormals import flushed_denormals

Contest = tuple[str, str, Step, Step]


def tcn(name: str, shape: tuple[int, int, int], width: int, kernel: int, keep: int | None, device: str) -> Contest:
    import pytorch_tcn

    x, widths = torch.randn(shape, device=device), [width] * 8
    ours = TCN(shape[2], widths, kernel).to(device)
    peer = pytorch_tcn.TCN(shape[2], widths, kernel, dropout=0.0).to(device)
    channels_first = x.transpose(1, 2).contiguous()  # the peer's own layout, so that it pays for no copy
    return (
        f"TCN, {name}, {shape[0]} × {shape[1]}",
        "pytorch-tcn",
        trainer(ours, lambda: ours(x, keep=keep)),
        trainer(peer, lambda: peer(channels_first)[..., -(keep or 0) :]),
    )


def recurrent(gated: bool, width: int, device: str) -> Contest:
    x, site = torch.randn(32, 600, 2, device=device), Site(2, True, 600)
    ours = (Gru(GatedFields(width=width), site) if gated else Rnn(RecurrentFields(width=width), site)).to(device)
    peer = (nn.GRU if gated else nn.RNN)(2, width, batch_first=True).to(device)
    return (
        f"{type(peer).__name__}, adding, 32 × 600",
        f"torch.nn.{type(peer).__name__}",
        trainer(ours, lambda: ours(x, lengths=None, state=None, keep=1).hidden),
        trainer(peer, lambda: peer(x)[0][:, -1]),
    )


def contests(device: str) -> Iterator[Contest]:
    yield tcn("adding", (32, 600, 2), 24, 8, 1, device)
    yield tcn("MNIST", (64, 784, 1), 25, 7, 1, device)
    yield tcn("copy memory", (32, 1020, 1), 10, 8, None, device)
    yield recurrent(True, 150, device)
    yield recurrent(False, 262, device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    keep_large_blocks()
    print(machine(options.device))
    with flushed_denormals():
        for work, peer_name, *steps in contests(options.device):
            rounds = [[seconds(step, options.device) for step in steps] for _ in range(options.rounds + 2)]
            ours, peer = (statistics.median(times) for times in zip(*rounds[2:], strict=True))
            print(f"{work:32} {ours * 1e3:6.1f} ms   {peer_name:12} {peer * 1e3:6.1f} ms   {peer / ours:4.1f} times")


if __name__ == "__main__":
    main()
