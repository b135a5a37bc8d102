"""Auxiliary losses, such as a router's, which reach training's objective from any depth and no reported figure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from jaxtyping import Float
from torch import Tensor, nn


class AuxLossSource(nn.Module):
    _collected: list[tuple[Float[Tensor, ""], float]] | None = None

    def add_aux_loss(self, loss: Float[Tensor, ""], share: float) -> None:
        """`share` is that of the batch's rows on which it was computed."""
        if self._collected is not None:
            self._collected.append((loss, share))


def aux_loss_sources(model: nn.Module) -> list[AuxLossSource]:
    return [module for module in model.modules() if isinstance(module, AuxLossSource)]


@contextmanager
def collecting_aux_losses(sources: Sequence[AuxLossSource]) -> Iterator[list[Float[Tensor, ""]]]:
    """The list is filled when the block ends. A block that checkpointing runs again later adds nothing."""
    collected, losses = list[tuple[Tensor, float]](), list[Tensor]()
    for source in sources:
        source._collected = collected
    try:
        yield losses
        losses += [share * loss.float() for loss, share in collected]
    finally:
        for source in sources:
            source._collected = None
