"""Time a training step (forward, backward and Adam) against a peer or the plain form, side by side in one run.

Both sides get the same sizes, batch, threads, allocator settings, flushed denormals and no TF32. They take turns, and
the median step counts. Run it on an idle machine: python benchmarks/training_step.py
"""

import argparse
from collections.abc import Iterable, Iterator
from itertools import islice

import torch
from timing import Step, machine, peak_bytes_of, product_rate, take_turns, trainer
from torch import Tensor, nn
from torch.nn import functional

from seqarena.examine.measures.work import count_flops
from seqarena.models.backbone import BuildContext
from seqarena.nn import TCN
from seqarena.nn.networks.dngpu import DngpuConfig
from seqarena.papers.neural_gpu.networks.cellular import Dngpu
from seqarena.papers.tcn.networks.recurrent import GatedConfig, Gru, RecurrentConfig, Rnn
from seqarena.training.runtime.devices import computing_on
from seqarena.utils.allocator import keep_large_blocks

Contest = tuple[str, str, Step, Step]
EVALUATED_STEPS = 100  # of the 4,001 that one example takes; each costs the same


def tcn(name: str, shape: tuple[int, int, int], width: int, kernel: int, keep: int | None, device: str) -> Contest:
    import pytorch_tcn

    x, widths = torch.randn(shape, device=device), [width] * 8
    ours = TCN(shape[2], widths, kernel).to(device)
    peer = pytorch_tcn.TCN(shape[2], widths, kernel, dropout=0.0).to(device)
    channels_first = x.transpose(1, 2).contiguous()  # the peer's own layout, so that it pays for no copy
    return (
        f"TCN, {name}, {shape[0]} × {shape[1]:,}",
        "pytorch-tcn",
        trainer(ours, lambda: ours(x, keep=keep)),
        trainer(peer, lambda: peer(channels_first)[..., -(keep or 0) :]),
    )


def recurrent(name: str, shape: tuple[int, int, int], gated: bool, width: int, keep: int, device: str) -> Contest:
    x, site = torch.randn(shape, device=device), BuildContext(shape[2], True, shape[1])
    ours = (Gru(GatedConfig(width=width), site) if gated else Rnn(RecurrentConfig(width=width), site)).to(device)
    peer = (nn.GRU if gated else nn.RNN)(shape[2], width, batch_first=True).to(device)
    return (
        f"{type(peer).__name__} of {width}, {name}, {shape[0]} × {shape[1]:,}",
        f"torch.nn.{type(peer).__name__}",
        trainer(ours, lambda: ours(x, lengths=None, state=None, keep=keep).hidden),
        trainer(peer, lambda: peer(x)[0][:, -keep:]),
    )


def plain_states(model: Dngpu, x: Tensor, costs: list[Tensor]) -> Iterator[Tensor]:
    """The DNGPU's equations through autograd, with the channels first."""
    state = functional.dropout(model.inward(x).clamp(-1, 1), model.dropout.rate, model.training).mT
    yield state.mT
    for _ in range(x.shape[1]):
        gates = functional.conv1d(state, model.gates.weight, model.gates.bias + model.offsets, padding=1)
        reset, update = ((gates + 1) / 2).clamp(0, 1).chunk(2, dim=1)
        raw = functional.conv1d(reset * state, model.candidate.weight, model.candidate.bias, padding=1)
        right, still, left = state.chunk(3, dim=1)
        shifted = torch.cat([functional.pad(right, (1, -1)), still, functional.pad(left, (-1, 1))], dim=1)
        candidate = functional.dropout(raw.clamp(-1, 1), model.dropout.rate, model.training)
        state = update * shifted + (1 - update) * candidate
        if model.training:
            costs += [(each.abs() - 0.9).relu().sum() for each in (gates, raw)]
        yield state.mT


def last(states: Iterable[Tensor]) -> Tensor:
    for state in states:
        final = state
    return final


def dngpu(width: int, device: str) -> Iterator[Contest]:
    model = Dngpu(DngpuConfig(width=width, dropout=0.1), BuildContext(16, False, 4001)).to(device)
    short, long = torch.randn(32, 41, 16, device=device), torch.randn(1, 4001, 16, device=device)

    def fused() -> Tensor:
        features = model(short, lengths=None, state=None, keep=41)
        return features.hidden + 1e-3 * features.penalties["saturation"]

    def plain() -> Tensor:
        costs: list[Tensor] = []
        return last(plain_states(model, short, costs)) + 1e-3 * sum(costs) / (41**2 * 32)

    yield f"DNGPU of {width}, 32 × 41", "plain twin", trainer(model, fused), trainer(model, plain)
    model.eval()
    scoring = [
        torch.no_grad()(lambda states=states: last(islice(states(), EVALUATED_STEPS + 1)))
        for states in (lambda: model.evolve(long, {}), lambda: plain_states(model, long, []))
    ]
    torch.testing.assert_close(scoring[0](), scoring[1](), rtol=1e-2, atol=1e-3)
    yield f"DNGPU of {width}, scoring 2,000 bits, {EVALUATED_STEPS} steps", "plain twin", *scoring


def contests(device: str) -> Iterator[Contest]:
    adding, copying = (32, 600, 2), (32, 1020, 1)
    yield tcn("adding", adding, 24, 8, 1, device)
    yield tcn("MNIST", (64, 784, 1), 25, 7, 1, device)
    yield tcn("copy memory", copying, 10, 8, None, device)
    yield recurrent("adding", adding, True, 150, 1, device)
    yield recurrent("adding", adding, False, 262, 1, device)
    yield recurrent("copy memory", copying, True, 70, 1020, device)
    yield recurrent("copy memory", copying, False, 120, 1020, device)
    yield from dngpu(48, device)
    yield from dngpu(96, device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", default="", help="a part of a row's name")
    options = parser.parse_args()
    keep_large_blocks()
    with computing_on(torch.device(options.device)):
        rate = product_rate(options.device)
        print(f"{machine(options.device)}; matrix products at {rate / 1e9:,.0f} GFLOP/s\n")
        print("| Step | Ours | Against | Theirs | Ratio | Our share of that rate |\n|---|--:|---|--:|--:|--:|")
        for work, peer_name, *steps in contests(options.device):
            if options.only in work:
                times = take_turns(steps, options.rounds, options.device)
                sizes = [peak_bytes_of(step, options.device) for step in steps]
                ours, peer = (f"{t * 1e3:,.1f} ms, {size / 1e6:,.0f} MB" for t, size in zip(times, sizes, strict=True))
                share = count_flops(steps[0]) / times[0] / rate
                print(f"| {work} | {ours} | {peer_name} | {peer} | {times[1] / times[0]:.2f} | {share:.0%} |")


if __name__ == "__main__":
    main()
