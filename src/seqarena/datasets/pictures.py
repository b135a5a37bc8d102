"""A user's own picture."""

from pathlib import Path

import numpy as np
from jaxtyping import UInt8


def read_grey_picture(path: str, side: int) -> UInt8[np.ndarray, "side side"] | None:
    """The picture in grey, scaled to a square, with white behind whatever is transparent. None if it is none."""
    from PIL import Image, ImageOps

    try:
        with Image.open(Path(path).expanduser()) as opened:
            picture = ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, ValueError, RuntimeError, Image.DecompressionBombError):
        return None
    flat = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    return np.asarray(flat.convert("L").resize((side, side), Image.Resampling.BOX))
