"""Named tensors and a JSON note in one safetensors file: the format of checkpoints and weights. No pickle."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from seqarena.runs.upgrade import upgrade_tensors
from seqarena.utils.errors import InputError, newer_format
from seqarena.utils.files import atomic
from seqarena.utils.hashing import fingerprint

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 2


class DamagedTensors(InputError):
    pass


def _checksum(tensors: Mapping[str, "Tensor"], notes: str) -> str:
    """The format itself notices only a file of the wrong length."""
    import torch

    checksum = zlib.crc32(notes.encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data if tensor.numel() else b"", checksum)
    return f"{checksum:08x}"


def save_tensors(path: Path, tensors: Mapping[str, "Tensor"], notes: Mapping[str, Any]) -> None:
    # Imported here because this module of safetensors imports torch.
    from safetensors.torch import save

    # Copies, since the format refuses tensors that share memory, as tied weights do.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    metadata = {"format_version": str(FORMAT_VERSION), "notes": json.dumps(notes)}
    with atomic(path) as temporary:
        temporary.write_bytes(save(copies, metadata | {"checksum": _checksum(copies, metadata["notes"])}))


def load_tensors(path: Path) -> tuple[dict[str, "Tensor"], dict[str, Any]]:
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata()
            if int(metadata["format_version"]) > FORMAT_VERSION:
                raise newer_format(path)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if "checksum" in metadata and metadata["checksum"] != _checksum(tensors, metadata["notes"]):
            raise ValueError("its checksum does not match")
        return upgrade_tensors(tensors, int(metadata["format_version"])), json.loads(metadata["notes"])
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        fix = "Restore it, or train again with --force."
        raise DamagedTensors(f"{path} is missing or damaged ({error}). {fix}") from None


def hash_tensors(path: Path) -> str:
    """Of the tensors alone: the header lists its notes in another order each time that it is written."""
    content = path.read_bytes()
    return fingerprint(content[8 + int.from_bytes(content[:8], "little") :])
