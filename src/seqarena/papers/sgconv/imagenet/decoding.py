"""Decoding images, on as many threads as there are cores: Pillow works outside the interpreter's lock."""

import io
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
_MAX_THREADS = 32

A = TypeVar("A")
B = TypeVar("B")


def decode_image(content: bytes, upright: bool = False) -> Image.Image:
    """In RGB, whatever its format and colours. Raises ValueError with a plain cause.

    Published scores ignore a camera's note of which way is up, so only `upright` heeds it.
    """
    if not content:
        raise ValueError("it is empty")
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
        image.load()
        if upright:
            image = ImageOps.exif_transpose(image)
    except Image.DecompressionBombError:
        raise ValueError("it has too many pixels") from None
    except (OSError, ValueError, SyntaxError):
        raise ValueError("it is cut off, or not a picture") from None
    if image.mode.startswith("I"):  # 16 bits of grey, which converting would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode == "P":
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_THREADS)


def in_parallel(function: Callable[[A], B], items: Iterable[A]) -> list[B]:
    """The results in order. The threads end with the call, so that nothing is left for a child process to inherit."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))
