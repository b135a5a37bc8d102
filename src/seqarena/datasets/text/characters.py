"""A text's characters as an array."""

import numpy as np
from jaxtyping import Bool, Int, Int64, UInt32
from numpy import ndarray

Codes = UInt32[ndarray, " character"]

IS_BLANK = np.array([chr(code).isspace() for code in range(0x3002)])  # the last blank is U+3000
MOST_IDS = 1 << 20
_FIRST_ID = 0x10000


def code_points(text: str) -> Codes:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def ids_as_text(ids: Int[ndarray, " token"]) -> bytes:
    """Each as a character of four bytes that is no blank, so that ids are stored, split and searched as text is."""
    return (ids.astype("<u4") + _FIRST_ID).tobytes().decode("utf-32-le").encode()


def ids_in(text: str) -> Codes:
    return code_points(text) - np.uint32(_FIRST_ID)


def are_blank(codes: Codes) -> Bool[ndarray, " character"]:
    return IS_BLANK.take(codes, mode="clip")


def utf8_sizes(codes: Codes) -> Int64[ndarray, " character"]:
    return 1 + np.searchsorted([0x80, 0x800, 0x10000], codes, side="right")
