"""The gradient of one step: the same whether its rows are taken at once, in parts, or by several processes."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from seqarena.core.aux_loss import aux_loss_sources, collecting_aux_losses
from seqarena.core.batch import Batch
from seqarena.core.model import ModelInput, ModelOutput, State
from seqarena.core.train_config import TrainConfig
from seqarena.nn.kernels.normalisation import BatchNorm
from seqarena.training.activation_checkpointing import checkpointing, residual_blocks
from seqarena.training.sharding import Shard, bounds, shard
from seqarena.training.state import TrainingState
from seqarena.utils.transfer import to_device


class Objective(nn.Module):
    """Everything from a batch to its loss, as the one module that DistributedDataParallel needs."""

    def __init__(self, state: TrainingState, recipe: TrainConfig, device: torch.device) -> None:
        super().__init__()
        self.predictor, self._state, self._device = state.predictor, state, device
        self._bf16 = recipe.precision == "bf16"
        forward = self.predictor.__call__
        self._forward: Callable[..., ModelOutput] = torch.compile(forward) if recipe.compile else forward
        self._aux_sources = aux_loss_sources(self.predictor)
        self.carried: State | None = None

    def _autocast(self, wanted: bool) -> AbstractContextManager[object]:
        return torch.autocast(self._device.type, torch.bfloat16) if wanted else nullcontext()

    def forward(self, part: Shard, carried: State | None, count: int, divisor: int, batches: int) -> Float[Tensor, ""]:
        head, targets = self.predictor.head, to_device(part.batch.targets, self._device)
        with self._autocast(self._bf16), collecting_aux_losses(self._aux_sources) as aux_losses:
            output = self._forward(ModelInput.of(part.batch, self._device, targets), carried)
        if self._bf16:
            output = ModelOutput(output.hidden.float(), output.state, output.penalties)
        with self._autocast(self._bf16 and head.is_large):
            loss = head.loss(output.hidden, targets).sum()
        self.carried = output.state and tuple(each.detach() for each in output.state)
        if not part.real:
            return loss * 0
        self._state.loss_sum += loss.detach() / count
        share = part.share / batches
        loss = self._state.hook.loss(loss / divisor, part.batch, output, targets, share)
        return loss + share * torch.stack(aux_losses).sum() if aux_losses else loss


class Gradients:
    def __init__(self, state: TrainingState, recipe: TrainConfig, device: torch.device) -> None:
        self._state, self._recipe, self._dist = state, recipe, state.dist
        self._objective = Objective(state, recipe, device)
        self._model: nn.Module = self._objective
        self._norms: list[BatchNorm] = []
        self._blocks = residual_blocks(state.predictor) if recipe.recompute else []
        if self._dist.world_size > 1:
            # A step may leave parameters out, as one of short examples does with those that only long ones reach.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch 2.9 lacks the new name
                self._model = DistributedDataParallel(
                    self._objective, broadcast_buffers=False, find_unused_parameters=True
                )
            self._norms = [module for module in state.predictor.modules() if isinstance(module, BatchNorm)]

    def add_up(self, batches: Sequence[Batch]) -> None:
        count = sum(len(batch.targets) for batch in batches)
        examples = sum(batch.examples for batch in batches)
        self._state.log.targets += count
        try:
            with checkpointing(self._blocks):
                for number, batch in enumerate(batches, 1):
                    divisors = {"target": count, "example": examples, "batch": len(batch.targets) * len(batches)}
                    self._add(batch, (count, divisors[self._recipe.reduction], len(batches)), number == len(batches))
        finally:
            for norm in self._norms:
                norm.across = None

    def _add(self, batch: Batch, sizes: tuple[int, int, int], is_last: bool) -> None:
        dist, pieces, after = self._dist, self._recipe.accumulate, []
        parts, rows = dist.world_size * pieces, len(batch.inputs)
        for index in range(dist.rank * pieces, (dist.rank + 1) * pieces):
            part, (start, end) = shard(batch, index, parts), bounds(rows, index, parts)
            if not part.real and dist.world_size == 1 and batch.continues is None:
                continue
            carried, first = self._state.carried, bounds(rows, dist.rank, dist.world_size)[0]
            if batch.continues is None or start == end:
                carried = None
            elif carried is not None and pieces > 1:
                carried = tuple(each[start - first : end - first] for each in carried)
            for norm in self._norms:
                norm.across = (dist.sum, part.real)
            waits = isinstance(self._model, DistributedDataParallel) and not (is_last and (index + 1) % pieces == 0)
            with self._model.no_sync() if waits else nullcontext():  # type: ignore[operator]
                loss = self._model(part, carried, *sizes)
                # The processes' gradients are averaged.
                (loss if dist.world_size == 1 else loss * dist.world_size).backward()
            if batch.continues is not None and self._objective.carried and start < end:
                after.append(self._objective.carried)
        if after:
            self._state.carried = after[0] if len(after) == 1 else tuple(map(torch.cat, zip(*after, strict=True)))
