"""Images in grey: a user's own, and a data set's."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from seqarena.datasets.io.parquet import numbered_rows
from seqarena.datasets.io.reading import DataError, reading


def read_grey_image(path: str, side: int) -> UInt8[np.ndarray, "side side"] | None:
    """The image in grey, scaled to a square, with white behind whatever is transparent. None if it is none."""
    from PIL import Image, ImageOps

    try:
        with Image.open(Path(path).expanduser()) as opened:
            image = ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, ValueError, RuntimeError, Image.DecompressionBombError):
        return None
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.asarray(flat.convert("L").resize((side, side), Image.Resampling.BOX))


def decode_grey(content: bytes, side: int) -> bytes:
    """A data set's image as grey pixels in row order. Raises ValueError with a plain cause."""
    from PIL import Image

    if not content:
        raise ValueError("it is empty")
    try:
        with Image.open(io.BytesIO(content)) as image:
            size, mode, pixels = image.size, image.mode, image.convert("L").tobytes()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise ValueError("it is cut off, or not a picture") from None
    if mode.startswith(("I", "F")):  # converting has clipped it to white
        raise ValueError("it has more than 8 bits a pixel")
    if size != (side, side):
        raise ValueError(f"it is {size[0]}×{size[1]}, not {side}×{side}")
    return pixels


def grey_rows(paths: Sequence[Path], column: str, side: int) -> Iterator[tuple[bytes, int]]:
    """The pixels and label of each row of a Parquet copy of pictures in ten classes."""
    for number, (cell, label) in numbered_rows(paths, column, "label"):
        if not isinstance(cell, dict) or label not in range(10):
            raise DataError(paths[0], f"row {number:,} is not a picture with a label from 0 to 9")
        with reading(f"the image in row {number:,} of {paths[0]}"):
            pixels = decode_grey(cell.get("bytes") or b"", side)
        yield pixels, int(label)
