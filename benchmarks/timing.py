"""What the benchmarks of training steps share."""

import platform
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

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
    where = f"{platform.machine()} ({torch.backends.cpu.get_cpu_capability()}), {device}"
    return f"{where}, {torch.get_num_threads()} threads, torch {torch.__version__}"
