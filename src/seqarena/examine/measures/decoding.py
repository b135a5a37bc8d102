"""What decoding one sequence costs: the bytes of the model's real state, and the time of a further token."""

import copy
import statistics
import time
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from jaxtyping import Shaped
from torch import Tensor, nn

from seqarena.core.model import ModelInput, Predictor

Positions = Shaped[Tensor, "1 length ..."]

_PIECE = 256  # positions fed at once, so that reading a long prompt takes little memory
_TIMED_TOKENS, _SECONDS = 32, 0.25  # a timing takes at least both


def state_bytes(state: object) -> int:
    """The bytes of the tensors in any tree, or in an object such as a cache.

    A view counts for its own elements, a tensor that appears twice counts once, and numbers and weights count nothing.
    """
    total, pending, met = 0, [state], dict[int, object]()
    while pending:
        part = pending.pop()
        if id(part) in met or isinstance(part, nn.Parameter | str | bytes | range | type):
            continue
        met[id(part)] = part  # kept alive, so that its id stays its own
        if isinstance(part, Tensor | np.ndarray):
            total += part.nbytes
        elif isinstance(part, Mapping):
            pending += part.values()
        else:
            pending += part if isinstance(part, Collection) else ()
            pending += getattr(part, "__dict__", {}).values()
            pending += (getattr(part, name, None) for name in getattr(part, "__slots__", ()))
    return total


@torch.no_grad()
def state_after(predictor: Predictor, inputs: Positions, deadline: float | None = None) -> Any:
    """The state of a model in evaluation mode, which has a `step`, once it has read one sequence.

    Raises `TimeoutError` when `time.time()` passes the deadline.
    """
    state = None
    for piece in inputs.split(_PIECE, dim=1):
        if deadline is not None and time.time() > deadline:
            raise TimeoutError
        state = predictor.step(_last_of(piece), state).state
    return state


@torch.no_grad()
def measure_decoding(predictor: Predictor, inputs: Positions, deadline: float | None = None) -> tuple[float, int]:
    """The median seconds of the last few tokens, fed one at a time, and the state's bytes after the very last.

    No more than `inputs` is ever read, since a layer may have been built for just that length.
    """
    timed = max(1, min(_TIMED_TOKENS, inputs.shape[1] // 16))
    prompted = state_after(predictor, inputs[:, :-timed], deadline)
    tokens, times = [_last_of(token) for token in inputs[:, -timed:].split(1, dim=1)], list[float]()
    began = time.perf_counter()
    while len(times) < _TIMED_TOKENS or time.perf_counter() - began < _SECONDS:
        state = copy.deepcopy(prompted)  # a layer may write into its state
        for token in tokens:
            if deadline is not None and time.time() > deadline:
                raise TimeoutError
            started = time.perf_counter()
            output = predictor.step(token, state)
            predictor.head(output.hidden)
            if not inputs.is_cpu:
                torch.accelerator.synchronize(inputs.device)
            times.append(time.perf_counter() - started)
            state = output.state
    return statistics.median(times), state_bytes(state)


def _last_of(inputs: Positions) -> ModelInput:
    return ModelInput(inputs, lengths=None, continues=None, keep=1, index=None)
