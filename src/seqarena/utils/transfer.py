"""Moves arrays to a device without making it wait."""

import numpy as np
import torch
from torch import Tensor


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    if device.type == "cpu":
        return torch.from_numpy(array.copy(order="K"))
    host = torch.tensor(array)
    moved = host.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else host.to(device)
    if not host.is_floating_point():
        vars(moved)["host"] = host
    return moved


def on_host(tensor: Tensor) -> Tensor:
    """Whole numbers that decide shapes. Those from `to_device` are remembered, so they need not be read back."""
    return vars(tensor)["host"] if "host" in vars(tensor) else tensor.cpu()
