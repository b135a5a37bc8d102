"""Mel-frequency cepstral coefficients with the settings of S4's speech loader: 161 frames of 20 for a second."""

from functools import cache

import numpy as np
from jaxtyping import Float, Float32
from numpy import ndarray

from seqarena.datasets.audio.wav import RATE

COEFFICIENTS = 20
_WINDOW, _HOP, _BANDS, _FLOOR = 200, 100, 64, 1e-6
FRAMES = RATE // _HOP + 1


def mfcc(waves: Float[ndarray, "clip sample"]) -> Float32[ndarray, "clip frame coefficient"]:
    """Samples run from −1 to 1. Frames are centred, with the clip's ends mirrored."""
    mirrored = np.pad(waves, ((0, 0), (_WINDOW // 2, _WINDOW // 2)), mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(mirrored, _WINDOW, axis=1)[:, ::_HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW + 1)[:-1])) ** 2
    return np.asarray(np.log(power @ _mel_bands() + _FLOOR) @ _cosines(), np.float32)


@cache
def _mel_bands() -> Float[ndarray, "frequency band"]:
    """Triangles of height 1, evenly spaced on HTK's mel scale."""
    corners = 700 * np.expm1(np.linspace(0, np.log1p(RATE / 2 / 700), _BANDS + 2))
    frequencies = np.fft.rfftfreq(_WINDOW, 1 / RATE)
    return np.stack([np.interp(frequencies, corners[band : band + 3], [0, 1, 0]) for band in range(_BANDS)], axis=1)


@cache
def _cosines() -> Float[ndarray, "band coefficient"]:
    """The orthonormal DCT-II."""
    basis = np.cos(np.pi / _BANDS * np.outer(np.arange(_BANDS) + 0.5, np.arange(COEFFICIENTS)))
    return basis / np.linalg.norm(basis, axis=0)
