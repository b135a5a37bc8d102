"""Short hashes of content."""

import hashlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray


def fingerprint(*parts: "str | bytes | NDArray[Any]") -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, str | bytes):
            content = part.encode() if isinstance(part, str) else part
            digest.update(f"{len(content)}:".encode() + content)
        else:
            digest.update(f"{part.dtype.str}{part.shape}".encode())
            digest.update(part.ravel().data)
    return digest.hexdigest()[:16]
