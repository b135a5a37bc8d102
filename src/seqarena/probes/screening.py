"""Quick checks for the faults that would make a model's score wrong."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Shaped
from torch import Tensor

from seqarena.core.batch import Batch
from seqarena.core.errors import CheckFailed, InputError
from seqarena.core.predictor import Predictor, Query
from seqarena.core.signature import Signature, Tokens

Inputs = Shaped[np.ndarray, "rows length ..."]

_TOLERANCE = 1e-4  # of the largest output; the rounding of an honest FFT is about 1e-6
_FADED = 1e-20  # a gradient this small has faded away, and has not met an edge


@dataclass(frozen=True)
class Probe:
    predictor: Predictor
    signature: Signature
    device: torch.device
    name: str

    def _inputs(self, length: int, seed: int, rows: int = 2) -> Inputs:
        generator, kind = np.random.default_rng(seed), self.signature.inputs
        if isinstance(kind, Tokens):
            return generator.integers(kind.size, size=(rows, length))
        return generator.standard_normal((rows, length, kind.size), dtype=np.float32)

    def _hidden(self, inputs: Inputs) -> Float[Tensor, "rows length width"]:
        torch.manual_seed(0)  # the same dropout on every call
        batch = Batch(inputs, np.empty(0), scored=np.ones(inputs.shape[:2], dtype=bool))
        return self.predictor(Query.of(batch, self.device)).hidden.unflatten(0, inputs.shape[:2])

    def take_a_step(self) -> None:
        """Run forwards and backwards at the task's full length, so that whatever will fail does so now."""
        self.predictor.train()
        self._hidden(self._inputs(self.signature.max_length, 0)).sum().backward()

    def require_reloadable(self, fresh: Predictor) -> None:
        used, new = ({key: value.shape for key, value in p.state_dict().items()} for p in (self.predictor, fresh))
        if changed := [key for key in used if used[key] != new.get(key)]:
            raise InputError(
                f"{self.name} creates or resizes '{changed[0].rpartition('layer.')[2]}' while it runs, so its "
                "checkpoints could not be loaded. Make parameters in __init__, and register caches with "
                "persistent=False."
            )

    @torch.no_grad()
    def require_independent_rows(self, length: int) -> None:
        self.predictor.eval()
        inputs, others = self._inputs(length, 0, 3), self._inputs(length, 1, 3)
        others[1] = inputs[1]
        before, after = self._hidden(inputs)[1], self._hidden(others)[1]
        if (after - before).abs().max() > _TOLERANCE * before.abs().max():
            raise CheckFailed(
                f"{self.name} mixes the examples of a batch, so its score would depend on the batch size. Its input "
                "is (batch, length, width): PyTorch's recurrent and attention layers need batch_first=True."
            )

    @torch.no_grad()
    def require_causal(self, length: int, training: bool) -> None:
        self.predictor.train(training)
        inputs, others = self._inputs(length, 0), self._inputs(length, 1)
        before = self._hidden(inputs)
        for cut in sorted({1, 2, length // 3, length // 2, length - 1} & set(range(1, length))):
            after = self._hidden(np.concatenate([inputs[:, :cut], others[:, cut:]], axis=1))
            change = (after - before)[:, :cut].abs().max()
            if change > _TOLERANCE * before.abs().max():
                raise CheckFailed(
                    f"{self.name} sees the future{' in training mode' if training else ''}: changing the inputs from "
                    f"position {cut} on moved earlier outputs by {change:.2g}, so its next-step score would mean "
                    "nothing. Pad convolutions on the left only and FFTs to twice the length, mask attention, and "
                    "do not normalise over time."
                )

    def measure_receptive_field(self, reach: int) -> int | None:
        """How far back the last output's gradient goes, or None if no edge is found within `reach` positions."""
        if isinstance(self.signature.inputs, Tokens):
            return None
        inputs = torch.tensor(self._inputs(reach, 0, 4), device=self.device, requires_grad=True)
        hidden = self.predictor.eval()(Query(inputs, None, None, keep=1, index=None)).hidden
        try:
            (gradient,) = torch.autograd.grad(hidden, inputs, torch.randn_like(hidden))
        except RuntimeError:  # cuDNN's recurrent layers have no backward pass in evaluation mode
            return None
        influence = gradient.abs().amax(dim=(0, 2))
        first = int((influence > 0).int().argmax())
        return reach - first if first and influence[first] > _FADED else None
