"""A text's characters as an array."""

import numpy as np
from jaxtyping import Bool, Int64, UInt32
from numpy import ndarray

Codes = UInt32[ndarray, " character"]

_IS_BLANK = np.array([chr(code).isspace() for code in range(0x3002)])  # the last blank is U+3000


def code_points(text: str) -> Codes:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def are_blank(codes: Codes) -> Bool[ndarray, " character"]:
    return _IS_BLANK.take(codes, mode="clip")


def utf8_sizes(codes: Codes) -> Int64[ndarray, " character"]:
    return 1 + np.searchsorted([0x80, 0x800, 0x10000], codes, side="right")
