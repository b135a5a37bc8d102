"""A task in Python: name the first symbol of a sequence. seqarena run examples/first_symbol.py:examples tcn"""

from collections.abc import Iterator

import numpy as np


def examples(split: str, length: int = 20) -> Iterator[tuple[np.ndarray, int]]:
    generator = np.random.default_rng(list(split.encode()))
    for _ in range(2000 if split == "train" else 200):
        tokens = generator.integers(8, size=length)
        yield tokens, tokens[0]
