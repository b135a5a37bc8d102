"""Everything that training changes, and the last two checkpoints that hold it."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Float
from pydantic import BaseModel
from torch import Tensor
from torch.optim import Optimizer

from seqarena.core.model import Predictor, State
from seqarena.core.train_config import TrainConfig
from seqarena.core.wing import load
from seqarena.runs.folder import previous_checkpoint
from seqarena.runs.result import Validation
from seqarena.runs.tensors import DamagedTensors, load_tensors, save_tensors
from seqarena.training.hook import Hook
from seqarena.training.optimizer import WeightAverage
from seqarena.training.runtime.distributed import SINGLE_PROCESS, DistContext
from seqarena.training.sharding import bounds
from seqarena.utils.console import warn
from seqarena.utils.files import replace

Content = tuple[dict[str, Tensor], dict[str, Any]]


class Log(BaseModel):
    step: int = 0
    targets: int = 0
    history: list[Validation] = []
    selected: Validation | None = None
    train_seconds: float = 0.0
    eval_seconds: float = 0.0


class TrainingState:
    def __init__(
        self, predictor: Predictor, optimizer: Optimizer, recipe: TrainConfig, device: torch.device,
        dist: DistContext = SINGLE_PROCESS,
    ) -> None:  # fmt: skip
        self.predictor, self.optimizer, self.dist = predictor, optimizer, dist
        self.parameters = [parameter for parameter in predictor.parameters() if parameter.requires_grad]
        self.average = WeightAverage(self.parameters, recipe.average)
        self.hook: Hook = load(recipe.hook)(predictor, recipe, device, dist)
        self.carried: State | None = None
        """Of this process's rows."""
        self.selected_weights: dict[str, Tensor] = {}
        # Since the last validation. It stays on the device, so that no step waits to read it.
        self.loss_sum: Float[Tensor, ""] = torch.zeros((), device=device)
        self.log = Log()

    def content(self) -> Content:
        """Every process takes part, and any number of them can resume from it."""
        lanes = [part for part in self.dist.gather(self.carried and [each.cpu() for each in self.carried]) if part]
        optimizer = self.optimizer.state_dict()["state"]
        groups: dict[str, Mapping[Any, Tensor]] = {
            "model": self.predictor.state_dict(),
            "selected": self.selected_weights,
            "optimizer": {f"{index}.{k}": v for index, entry in optimizer.items() for k, v in entry.items()},
            "average": dict(enumerate(self.average.values)),
            "carried": dict(enumerate(map(torch.cat, zip(*lanes, strict=True)))),
            "loss": {"sum": self.dist.sum(self.loss_sum), "feedback": self.dist.sum(self.hook.totals)},
        }
        tensors = {f"{group}/{name}": value for group, members in groups.items() for name, value in members.items()}
        return tensors, {"log": self.log.model_dump(mode="json"), "controls": self.hook.state_dict()}

    def restore(self, content: Content) -> None:
        tensors, notes = content
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            groups[group][name] = tensor
        optimizer: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in groups["optimizer"].items():
            index, _, name = key.partition(".")
            optimizer[int(index)][name] = tensor
        self.predictor.load_state_dict(groups["model"])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": dict(optimizer)})
        for position, value in enumerate(self.average.values):
            value.copy_(groups["average"][str(position)])
        carried = [groups["carried"][str(index)] for index in range(len(groups["carried"]))]
        start, end = bounds(len(carried[0]) if carried else 0, self.dist.rank, self.dist.world_size)
        self.carried = tuple(part[start:end].to(self.loss_sum.device) for part in carried) if start < end else None
        self.selected_weights = groups["selected"]
        self.loss_sum.copy_(groups["loss"]["sum"] * self.dist.is_main)
        if len(self.hook.totals):  # earlier checkpoints have totals even where there is no hook
            self.hook.totals.copy_(groups["loss"]["feedback"] * self.dist.is_main)
        self.hook.load_state_dict(notes["controls"])
        self.log = Log.model_validate(notes["log"])


def write_checkpoint(path: Path, content: Content) -> None:
    if path.exists():
        replace(path, previous_checkpoint(path))
    save_tensors(path, *content)


def read_checkpoint(newest: Path) -> Content | None:
    """A run is the same from wherever it resumes, so damage costs only time."""
    present = [path for path in (newest, previous_checkpoint(newest)) if path.exists()]
    for path in present:
        try:
            return load_tensors(path)
        except DamagedTensors:
            fallback = "the start" if path == present[-1] else "the checkpoint before it"
            warn(f"{path} is damaged, so the run goes on from {fallback}.")
            path.unlink()
    return None
