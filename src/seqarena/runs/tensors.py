"""Named tensors and a JSON note in one safetensors file: the format of checkpoints and weights. No pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from seqarena.core.errors import InputError
from seqarena.core.files import atomic

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 1


def save_tensors(path: Path, tensors: Mapping[str, "Tensor"], notes: Mapping[str, Any]) -> None:
    # Imported here because this module of safetensors imports torch.
    from safetensors.torch import save

    # Copies, since the format refuses tensors that share memory, as tied weights do.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    with atomic(path) as temporary:
        temporary.write_bytes(save(copies, {"format_version": str(FORMAT_VERSION), "notes": json.dumps(notes)}))


def load_tensors(path: Path) -> tuple[dict[str, "Tensor"], dict[str, Any]]:
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata()
            if int(metadata["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer seqarena. Upgrade seqarena to open it.")
            return {name: file.get_tensor(name).clone() for name in file.keys()}, json.loads(metadata["notes"])  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Restore it, or train again with --force.") from None
