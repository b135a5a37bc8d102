"""WAV files of any rate, depth and number of channels."""

import struct
import warnings
from pathlib import Path

import numpy as np
from jaxtyping import Float32
from numpy import ndarray

from seqarena.datasets.io.reading import DataError
from seqarena.datasets.io.text_file import wrap_read_errors
from seqarena.utils.errors import describe

RATE = 16_000
"""Samples in a second, of every sound that a model is given."""
_FIX = "Save it again as PCM or floating-point WAV, or move it away."
_RATES = range(1000, 400_001)


def read_wave(path: Path) -> Float32[ndarray, " sample"]:
    """In mono at 16 kHz, from −1 to 1."""
    from scipy.io import wavfile  # slow to import

    try:
        with wrap_read_errors(path), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")  # most are about tags
            rate, samples = wavfile.read(path)
    except (ValueError, struct.error, UnboundLocalError, ZeroDivisionError, TypeError) as error:
        raise DataError(path, describe(error).partition(": ")[2] or "it is damaged", _FIX) from None
    # A recorder that streams leaves the largest size in the header, which is no sign of damage.
    if any("prematurely" in str(w.message) and "expected 4294967" not in str(w.message) for w in caught):
        raise DataError(path, "it is cut off", _FIX)
    if not samples.size or rate not in _RATES or not np.isfinite(samples).all():
        raise DataError(path, "it holds no sound, NaN, or a rate outside 1 to 400 kHz", _FIX)
    wave = samples.astype(np.float32)
    if samples.dtype.kind != "f":
        wave = wave / 2 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")
    wave = wave.reshape(len(wave), -1).mean(axis=1)
    if rate != RATE:
        from scipy.signal import resample_poly

        wave = resample_poly(wave, RATE, rate)
    return wave.astype(np.float32)
