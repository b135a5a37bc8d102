"""The recipe for pretraining on text, from one dial: the number of parameters outside the embeddings.

The form of the rules is nanochat's (Karpathy 2025), and their constants were chosen on enwik8's validation split. They
know nothing of the layer and time nothing, so all entrants get the same, and a repeated command finds its runs.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass

from seqarena.core.overrides import Flat, parse_size

SHARE = "train.tokens_per_parameter"
"""The field that switches these rules on."""

DIALLED = {
    "model.blocks", "model.dropout", "train.steps", "train.batch_size", "train.accumulate", "train.lr",
    "train.validations", "train.valid_limit",
}  # fmt: skip
"""The fields that they decide, besides the size."""

_SIZES = [int(float(f"{10 ** (step / 20):.2g}")) for step in range(72, 187)]  # 4,000 to 2 billion
_MATRICES = 8  # width × width, in a block of attention
_WIDTH_OF_A_BLOCK, _FEWEST_BLOCKS = 64, 2
_RATE, _RATE_AT = 0.02, 100_000
_RATE_EXPONENT = 0.25
_BATCH = 1.5  # tokens, times the root of all
_MOST_ACTIVATIONS = 2**26  # tokens × width × blocks at once, or about 8 GB
_BRIEF, _SHORT_WINDOW = 1e12, 64
_MOST_PASSES = 16
_DROPOUT = {8: 0.2, 4: 0.1}  # beyond so many passes
# Nominal, of a process. Only the first was measured.
_FLOPS_A_SECOND = {"cpu": 5e10, "mps": 1e12, "cuda": 2e13}


@dataclass(frozen=True)
class Text:
    tokens: int
    """In the training split."""
    vocabulary: int
    window: int
    stride: int


def flops_in(seconds: float, device_type: str, processes: int) -> float:
    return seconds * processes * _FLOPS_A_SECOND.get(device_type, _FLOPS_A_SECOND["cuda"])


def window_within(flops: float | None, asked: Flat) -> Flat:
    """A brief run gains more from the variety of many short windows than from a longer context."""
    is_brief = flops and flops < _BRIEF and not asked.keys() & {"task.window", "task.stride"}
    return {"task.window": _SHORT_WINDOW} if is_brief else {}


def dialled(
    usual_size: str | None, asked: Flat, share: float, text: Text, flops: float | None, width: int | None = None
) -> Flat:
    """The fields that follow from the size, and the size itself unless it was asked for.

    `share` is the tokens for each parameter. `width` is that of weights that training goes on from.
    """
    asked = {key: value for key, value in asked.items() if key == "params" or isinstance(value, int | float)}
    fields: Flat = {}
    if width := width or asked.get("model.width"):
        size = _MATRICES * width**2 * max(_FEWEST_BLOCKS, round(width / _WIDTH_OF_A_BLOCK))
    elif asked.get("params") is not None:
        size = parse_size(asked["params"])
    else:
        size = _size_within(flops, share, text) if flops else parse_size(usual_size)
        size = min(size, _nearest_size(_MOST_PASSES * text.tokens / share))
        fields = {"params": size}
    most = math.inf if SHARE in asked else _MOST_PASSES * text.tokens
    tokens = flops / _flops_a_token(size, text) if flops else min(share * size, most)
    rows = asked.get("train.batch_size") or _rows(tokens, text)
    steps = asked.get("train.steps", max(1, round(tokens / (rows * text.stride))))
    tokens = tokens if flops else steps * rows * text.stride
    passes = tokens / text.tokens
    validations = 4 if passes < 2 else 20  # only a model that meets its text again may be best before the end
    return fields | {
        "model.blocks": _blocks(size),
        "model.dropout": next((dropout for least, dropout in _DROPOUT.items() if passes > least), 0.0),
        "train.steps": steps,
        "train.batch_size": rows,
        "train.accumulate": min(rows, math.ceil(rows * text.window * _width(size) * _blocks(size) / _MOST_ACTIVATIONS)),
        "train.lr": float(f"{_RATE * (size / _RATE_AT) ** -_RATE_EXPONENT:.2g}"),
        "train.validations": validations,
        "train.valid_limit": int(float(f"{min(max(tokens / validations / 8, 1e4), 1e7):.1g}")),
    }


def as_dialled(preset: Flat) -> Flat:
    """With what follows from its size, on a text that is long enough."""
    if not (share := preset.get(SHARE)):
        return preset
    window = preset["task.window"]
    return dialled(preset["params"], {}, share, Text(_SIZES[-1] * 1000, 0, window, window), None) | preset


def _blocks(size: float) -> int:
    return max(_FEWEST_BLOCKS, round((size / _MATRICES / _WIDTH_OF_A_BLOCK**2) ** (1 / 3)))


def _width(size: float) -> float:
    return math.sqrt(size / _MATRICES / _blocks(size))


def _flops_a_token(size: float, text: Text) -> float:
    """Of attention, in training: the blocks' weights, the softmax, and the products over the window."""
    at_a_position = size + _width(size) * (text.vocabulary + 2 * text.window * _blocks(size))
    return 6 * at_a_position * text.window / text.stride


def _size_within(flops: float, share: float, text: Text) -> int:
    """The largest whose share of tokens they pay for."""
    return _SIZES[max(0, bisect_left(_SIZES, flops, key=lambda size: share * size * _flops_a_token(size, text)) - 1)]


def _nearest_size(size: float) -> int:
    return min(_SIZES, key=lambda each: abs(math.log(each / size)))


def _rows(tokens: float, text: Text) -> int:
    """A large batch is a multiple of 8, which processes share evenly."""
    rows = _BATCH * math.sqrt(tokens) / text.stride
    return max(2, round(rows)) if rows < 32 else min(8 * round(rows / 8), 65_536)
