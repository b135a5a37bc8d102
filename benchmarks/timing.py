"""What the benchmarks of training steps share."""

import statistics
import time
from collections.abc import Callable, Sequence
from itertools import accumulate

import torch
from llvmlite.binding import get_host_cpu_name
from torch import Tensor, nn

from seqarena.nn.kernels.linear import linear

Step = Callable[[], None]


def trainer(model: nn.Module, forward: Callable[[], Tensor]) -> Step:
    """Forward, backward and Adam. The output's gradient is fixed, so that no loss adds to both sides' time."""
    optimizer, gradients = torch.optim.Adam(model.parameters(), 1e-4, fused=True), []

    def step() -> None:
        y = forward()
        if not gradients:
            gradients.append(torch.randn_like(y) / y.numel())
        y.backward(gradients[0])
        optimizer.step()
        optimizer.zero_grad()

    return step


def seconds(step: Step, device: str) -> float:
    started = time.perf_counter()
    step()
    if device.startswith("cuda"):
        torch.cuda.synchronize()
    return time.perf_counter() - started


def machine(device: str) -> str:
    gpu = f", {torch.cuda.get_device_name(device)}" if device.startswith("cuda") else ""
    where = f"{get_host_cpu_name()} ({torch.backends.cpu.get_cpu_capability()}){gpu}"
    return f"{where}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def take_turns(steps: Sequence[Step], rounds: int, device: str) -> list[float]:
    """The median time of each, after two rounds to warm up."""
    times = [[seconds(step, device) for step in steps] for _ in range(rounds + 2)]
    return [statistics.median(own) for own in zip(*times[2:], strict=True)]


def peak_bytes_of(step: Step, device: str = "cpu") -> int:
    """The most that the step's tensors hold at one time, beyond what was there before it."""
    if device.startswith("cuda"):
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        step()
        return torch.cuda.max_memory_allocated(device) - before
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))


def product_rate(device: str) -> float:
    """Operations a second in a large float32 product, at best, by either of PyTorch's two routes to one."""
    x = torch.randn(2048, 2048, device=device)
    routes = [lambda: x @ x, lambda: linear(x, x, None)]
    return 2 * len(x) ** 3 / min(seconds(route, device) for route in routes * 20)
