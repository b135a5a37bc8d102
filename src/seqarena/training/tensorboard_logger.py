"""A run's validations as TensorBoard's event files."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from seqarena.runs.result import Validation
from seqarena.utils.errors import missing_extra


def require_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise missing_extra("tensorboard", "--tensorboard")


class TensorBoardLogger:
    def __init__(self, folder: Path) -> None:
        self._folder, self._shown = folder, 0
        self._writer: Any = None

    def show(self, history: Sequence[Validation]) -> None:
        if self._writer is None:
            from torch.utils.tensorboard import SummaryWriter

            for log in self._folder.glob("events.out.tfevents.*"):  # a killed run takes some of their steps again
                log.unlink()
            self._writer = SummaryWriter(str(self._folder))
        for entry in history[self._shown :]:
            scalars = {"train/loss": entry.train_loss, "valid/loss": entry.result.loss}
            for name, value in (scalars | {f"valid/{k}": v for k, v in entry.result.metrics.items()}).items():
                if value is not None:
                    self._writer.add_scalar(name, value, entry.step)
        self._shown = len(history)
        self._writer.flush()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
