"""Measures batch norm's statistics afresh before weights are scored.

Its running averages trail weights that are still moving, and belong to no averaged weights at all. After a mean over
thousands of positions, that small error can be most of a logit.
"""

from collections.abc import Iterable

import torch
from torch import nn

from seqarena.core.batch import Batch
from seqarena.core.model import ModelInput, Predictor
from seqarena.utils.watchdog import WATCHDOG

CALIBRATION_STEPS = 64
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


@torch.no_grad()
def recalibrate_batch_norm(predictor: Predictor, batches: Iterable[Batch], device: torch.device) -> None:
    """Set the statistics to their mean over training's `batches`, which a model without batch norm never draws."""
    momenta = {module: module.momentum for module in predictor.modules() if isinstance(module, _BATCH_NORMS)}
    if not momenta:
        return
    predictor.eval()
    try:
        for count, batch in enumerate(batches, 1):
            for norm in momenta:
                norm.training, norm.momentum = True, 1 / count
            predictor(ModelInput.of(batch, device))
            WATCHDOG.beat()
    finally:
        for norm, momentum in momenta.items():
            norm.training, norm.momentum = False, momentum
