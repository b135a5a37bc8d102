"""A model's behaviour as a few numbers: its outputs on fixed random batches, before and after a little training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Shaped
from numpy import ndarray

from seqarena.core.batch import Batch
from seqarena.core.model import ModelInput, Predictor
from seqarena.core.signature import Bits, Images, Signature, Tokens, Vectors
from seqarena.core.train_config import TrainConfig
from seqarena.training.gradients import Gradients
from seqarena.training.optimizer import build_optimizer
from seqarena.training.runtime.devices import computing_on, reseed
from seqarena.training.state import TrainingState

TOLERANCES = (1e-4, 1e-3)
"""For the untrained and the trained model, as shares of the typical output. Training magnifies rounding."""

SHORT = 72  # positions: beyond the usual chunk of 64
PROJECTIONS = 6
_JITTER = 1e-6  # of each weight: somewhat more than another processor's rounding
_LARGE = 50_000_000  # parameters, from which Adam's moments would take too much memory
# The large eps keeps Adam from magnifying gradients that are nothing but rounding.
_RECIPE = TrainConfig(lr=3e-3, eps=1e-3, weight_decay=1.0)


@dataclass(frozen=True)
class Probe:
    build: Callable[[], Predictor]
    signature: Signature
    trains: bool
    carries: bool = False
    length: int = SHORT
    device: torch.device = torch.device("cpu")  # noqa: RUF009 (it cannot be changed)

    def alternatives(self) -> list["Probe"]:
        """A user's layer may take only the length that it was built for, or run only on a GPU."""
        lengths = dict.fromkeys([min(self.length, self.signature.max_length), self.signature.max_length])
        devices = [self.device, *[torch.device("cuda")] * torch.cuda.is_available()]
        return [replace(self, length=length, device=device) for length in lengths for device in devices]

    @contextmanager
    def built(self) -> Iterator[Predictor]:
        """The same weights every time."""
        with computing_on(self.device):
            reseed(self.device, 0, 0)
            yield self.build().to(self.device)

    def measure(self, jittered: bool = False) -> Iterator[list[float]]:
        """The numbers of the untrained model, and then of the trained one."""
        with self.built() as predictor:
            if jittered:
                jitter(predictor)
            batches = self._batches()
            yield [float(predictor.count_parameters()), *self._outputs(predictor, batches)]
            if self.trains:
                yield [*self._train(predictor, batches), *self._outputs(predictor, batches)]

    def _train(self, predictor: Predictor, batches: list[Batch]) -> list[float]:
        recipe = _RECIPE if predictor.count_parameters() < _LARGE else _RECIPE.changed(optimizer="sgd")
        state = TrainingState(predictor.train(), build_optimizer(predictor, recipe), recipe, self.device)
        gradients, losses = Gradients(state, recipe, self.device), []
        for step, batch in enumerate([*batches, batches[0]], 1):
            reseed(self.device, 0, step)
            if self.carries:
                batch = replace(batches[0], lengths=None, continues=np.full(len(batch.inputs), step > 1))
            with torch.enable_grad():
                gradients.add_up([batch])
            norm = torch.nn.utils.clip_grad_norm_(state.parameters, 1.0)
            state.optimizer.step()
            state.optimizer.zero_grad()
            losses += [logarithm(state.loss_sum.item()), logarithm(norm.item())]
        return losses

    @torch.no_grad()
    def _outputs(self, predictor: Predictor, batches: list[Batch]) -> list[float]:
        reseed(self.device, 0, 0)
        numbers = []
        for batch in batches:
            hidden = predictor.eval()(ModelInput.of(batch, self.device)).hidden
            loss = predictor.head.loss(hidden, torch.as_tensor(batch.targets, device=self.device)).mean().item()
            # A hub model's features are a whole vocabulary wide.
            outputs = hidden[:, :1024].flatten().cpu().double().nan_to_num(0, 0, 0).numpy()
            size, draws = float(np.linalg.norm(outputs)), np.random.RandomState(1)
            shares = [draws.standard_normal(len(outputs)) @ outputs / (size or 1) for _ in range(PROJECTIONS)]
            numbers += [logarithm(loss), logarithm(size), *map(float, shares)]
        return numbers

    def _batches(self) -> list[Batch]:
        """A full batch and a padded one. NumPy keeps this generator's stream fixed."""
        draws, length = np.random.RandomState(0), min(self.length, self.signature.max_length)
        paddings = (False,) if isinstance(self.signature.inputs, Images) else (False, True)
        return [random_batch(self.signature, draws, length, padded) for padded in paddings]


def random_batch(
    signature: Signature, draws: np.random.RandomState, length: int, padded: bool = False, examples: int = 2
) -> Batch:
    kind, rows = signature.inputs, examples * (1 + signature.paired)
    inputs: Shaped[ndarray, "batch length ..."]
    targets: Shaped[ndarray, "target ..."]
    if isinstance(kind, Tokens):
        inputs = draws.randint(kind.size, size=(rows, length), dtype=np.int64)
    else:
        shape = (kind.size, kind.size, 3) if isinstance(kind, Images) else (length, kind.size)
        inputs = draws.standard_normal((rows, *shape)).astype(np.float32)
    lengths = length - padded * (length // 4) * np.arange(rows, dtype=np.int64)
    at_ends = signature.pooled or (padded and isinstance(kind, Vectors))
    scored = None if at_ends else np.arange(length) < lengths[:, None]
    count, size = examples if scored is None else int(scored.sum()), signature.targets.size
    if isinstance(signature.targets, Vectors | Bits):
        targets = (draws.random_sample((count, size)) < 0.5).astype(np.float32)
    else:
        targets = draws.randint(size, size=count, dtype=np.int64)
    segments = np.tile(2 * np.arange(length, dtype=np.int64) // length, (rows, 1)) if signature.segmented else None
    return Batch(inputs, targets, scored, lengths if padded else None, segments=segments)


def logarithm(value: float) -> float:
    """So that one absolute tolerance suits any size. JSON has no NaN."""
    return float(np.nan_to_num(np.log(abs(value) + 1e-6), nan=-99, posinf=99))


@torch.no_grad()
def jitter(predictor: Predictor) -> None:
    generator = torch.Generator().manual_seed(0)
    for weight in predictor.parameters():
        if weight.is_floating_point():
            weight.mul_(1 + _JITTER * torch.randn(weight.shape, generator=generator).to(weight.device))
