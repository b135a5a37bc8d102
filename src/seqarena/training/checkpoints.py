"""A run's last two checkpoints. A run is the same from wherever it resumes, so damage costs only time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from seqarena.runs.folder import previous_checkpoint
from seqarena.runs.tensors import DamagedTensors, load_tensors, save_tensors
from seqarena.utils.console import warn
from seqarena.utils.files import replace

Content = tuple[dict[str, Tensor], dict[str, Any]]


@dataclass(frozen=True)
class Checkpoints:
    path: Path

    def save(self, content: Content) -> None:
        if self.path.exists():
            replace(self.path, previous_checkpoint(self.path))
        save_tensors(self.path, *content)

    def load(self) -> Content | None:
        present = [path for path in (self.path, previous_checkpoint(self.path)) if path.exists()]
        for path in present:
            try:
                return load_tensors(path)
            except DamagedTensors:
                fallback = "the start" if path == present[-1] else "the checkpoint before it"
                warn(f"{path} is damaged, so the run goes on from {fallback}.")
                path.unlink()
        return None
