"""The processes that work on one run. Alone, every method here is trivial."""

import atexit
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from seqarena.utils import torchrun
from seqarena.utils.errors import SeqarenaError

T = TypeVar("T")

_PATIENCE = timedelta(hours=3)  # one process may be preparing data while the others wait


@dataclass(frozen=True)
class DistContext:
    rank: int = 0
    world_size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "DistContext":
        """The processes that torchrun started, if any."""
        if torchrun.processes() > 1 and not distributed.is_initialized():
            # Flags and results go over gloo even beside GPUs, so that agreeing on them never makes a GPU wait.
            distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
            atexit.register(distributed.destroy_process_group)
        return cls(torchrun.rank(), torchrun.processes())

    @property
    def is_main(self) -> bool:
        """The leader alone writes."""
        return self.rank == 0

    def sum(self, tensor: Tensor) -> Tensor:
        if self.world_size > 1:
            tensor = tensor.clone()
            distributed.all_reduce(tensor)
        return tensor

    def any(self, flag: bool) -> bool:
        return flag if self.world_size == 1 else bool(self.sum(torch.tensor([flag], dtype=torch.int32)))

    def gather(self, value: T) -> list[T]:
        if self.world_size == 1:
            return [value]
        values: list[Any] = [None] * self.world_size
        distributed.all_gather_object(values, value)
        return values

    def on_main(self, work: Callable[[], T]) -> T:
        """Every process gets the leader's answer, or its error."""
        if self.world_size == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.is_main:
            try:
                outcome[0] = work()
            except SeqarenaError as error:
                plain = next(kind for kind in type(error).__mro__ if kind.__module__ == SeqarenaError.__module__)
                outcome[1] = plain(str(error))  # a subclass may not survive pickling
        distributed.broadcast_object_list(outcome, 0)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]


SINGLE_PROCESS = DistContext()
