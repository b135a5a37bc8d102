"""The metrics that a file can be scored by, each as a function of sums over its rows, so that rows can be resampled."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from jaxtyping import Float64, Int, Shaped
from numpy import ndarray

Rows = Mapping[str, Shaped[ndarray, " row"]]
"""What is known of each row's prediction, such as `right` or `loss`."""
Need = Literal["values", "labels", "ranks", "loss", "outputs", "symbols"]
Sums = Float64[ndarray, "*resample sum"]
MAX_CLASSES = 2000
_LEVELS = 60_000


@dataclass(frozen=True)
class Blocks:
    """Rows dealt into blocks, which are resampled in their place."""

    of_row: Int[ndarray, " row"]
    count: int

    def add(self, amounts: Shaped[ndarray, " row"] | None = None) -> Float64[ndarray, " block"]:
        """Without amounts, it counts."""
        return np.bincount(self.of_row, amounts, self.count).astype(np.float64)

    def add_by(self, labels: Int[ndarray, " row"], size: int, amounts: Any = None) -> Float64[ndarray, "block label"]:
        cells = self.of_row.astype(np.int64) * size + labels
        return np.bincount(cells, amounts, self.count * size).reshape(self.count, size).astype(np.float64)


@dataclass(frozen=True)
class Measure:
    need: Need
    reads: tuple[str, ...]
    sums: Callable[[Rows, Blocks], Float64[ndarray, "block sum"]]
    value: Callable[[Sums], Float64[ndarray, "*resample"]]
    """NaN where it is undefined."""
    per: str = ""
    """What counts a row's targets, where a row may have several."""

    def share(self, rows: Rows) -> Shaped[ndarray, " row"] | None:
        """Whether each row is right, if the metric is the share of those and the rows are independent."""
        first = rows[self.reads[0]]
        independent = self.per not in rows and "unit" not in rows
        return first if len(self.reads) == 1 and first.dtype == bool and independent else None


def _ratio(need: Need, amount: str, per: str, finish: Callable[[Any], Any] = np.asarray, over: str = "") -> Measure:
    """`over` is what it divides by, if not the targets."""

    def sums(rows: Rows, blocks: Blocks) -> Float64[ndarray, "block 2"]:
        return np.stack([blocks.add(rows[amount]), blocks.add(rows.get(over or per))], axis=1)

    return Measure(need, (amount, over) if over else (amount,), sums, lambda s: finish(s[..., 0] / s[..., 1]), per)


def _bits(nats: Any) -> Any:
    return nats / math.log(2)


def _binary(rows: Rows, blocks: Blocks) -> Float64[ndarray, "block 2"]:
    y_true, y_pred = rows["positive"], rows["said_positive"]
    return np.stack([2 * blocks.add(y_true & y_pred), blocks.add(y_true) + blocks.add(y_pred)], axis=1)


def _confusion(rows: Rows, blocks: Blocks) -> Float64[ndarray, "block 3*label"]:
    y_true, y_pred = rows["true"], rows["said"]
    size = int(max(y_true.max(), y_pred.max())) + 1
    return np.hstack(
        [blocks.add_by(y_true, size, y_true == y_pred), blocks.add_by(y_true, size), blocks.add_by(y_pred, size)]
    )


def _macro_f1(sums: Sums) -> Any:
    hits, y_true, y_pred = np.split(sums, 3, axis=-1)
    return (2 * hits / np.maximum(y_true + y_pred, 1)).sum(axis=-1) / (y_true + y_pred > 0).sum(axis=-1)


def _matthews(sums: Sums) -> Any:
    hits, y_true, y_pred = np.split(sums, 3, axis=-1)
    count = y_true.sum(axis=-1)
    spread = (count**2 - (y_true**2).sum(axis=-1)) * (count**2 - (y_pred**2).sum(axis=-1))
    return (count * hits.sum(axis=-1) - (y_true * y_pred).sum(axis=-1)) / np.sqrt(np.where(spread > 0, spread, np.inf))


def _ranks(values: Shaped[ndarray, " row"]) -> Float64[ndarray, " row"]:
    """Ties share their mean. SciPy's takes a second to import, and three times the memory."""
    order, ranks = np.argsort(values), np.empty(len(values))
    ordered = values[order]
    for start in range(0, len(values), 1 << 20):
        part = slice(start, start + (1 << 20))
        ranks[order[part]] = np.searchsorted(ordered, ordered[part]) + np.searchsorted(ordered, ordered[part], "right")
    return ranks


def _standardised(values: Float64[ndarray, " row"]) -> Float64[ndarray, " row"]:
    """In place."""
    values -= values[0]
    values /= np.ptp(values) or 1  # so that squares neither overflow nor vanish
    values -= values.mean()
    values /= np.sqrt(values @ values / len(values)) or 1
    return values


def _moments(x: Float64[ndarray, " row"], y: Float64[ndarray, " row"], blocks: Blocks) -> Float64[ndarray, "block 7"]:
    """The last is left for `_reranking`."""
    products = (blocks.add(a * b) for a, b in ((x, x), (y, y), (x, y)))
    return np.stack([blocks.add(), blocks.add(x), blocks.add(y), *products, np.zeros(blocks.count)], axis=1)


def _pearson(rows: Rows, blocks: Blocks) -> Float64[ndarray, "block 7"]:
    x, y = (_standardised(rows[key].astype(np.float64)) for key in ("target", "value"))
    return _moments(x, y, blocks)


def _spearman(rows: Rows, blocks: Blocks) -> Float64[ndarray, "block 7"]:
    x, y = (_standardised(_ranks(rows[key])) for key in ("target", "value"))
    sums = _moments(x, y, blocks)
    shifts = _reranking(x, y, blocks) + _reranking(y, x, blocks)
    sums[:, -1] = shifts - sums[:, 0] * shifts.sum() / len(x)
    return sums


def _reranking(x: Float64[ndarray, " row"], y: Float64[ndarray, " row"], blocks: Blocks) -> Float64[ndarray, " block"]:
    """Drawing a row once more raises every rank above it. This is that effect on the correlation, to first order.

    Without it, the interval of a high correlation is too narrow.
    """
    if not (span := np.ptp(x)):
        return np.zeros(blocks.count)
    levels = ((x - x.min()) * (_LEVELS / span)).astype(np.uint16)
    counts = np.bincount(levels)
    pulls = np.bincount(levels, y) - (x @ y / len(x)) * np.bincount(levels, x)
    rank_spread = (len(x) - (counts[0] + counts[-1]) / 2) / span
    return blocks.add(((pulls.sum() - pulls.cumsum() + pulls / 2) / rank_spread)[levels])


def _correlation(sums: Sums) -> Any:
    """As in runs, a constant answer gets 0, and constant targets leave it undefined."""
    _, x, y, xx, yy, xy, shift = np.moveaxis(sums / sums[..., :1], -1, 0)
    y_true, y_pred = xx - x * x, yy - y * y
    spread = np.where(y_true > 1e-12, y_true, np.nan) * np.where(y_pred > 1e-12, y_pred, np.inf)
    return ((xy - x * y) / np.sqrt(spread) + shift).clip(-1, 1)


MEASURES = {
    "mse": _ratio("values", "squared", "elements"),
    "rmse": _ratio("values", "squared", "elements", np.sqrt),
    "mae": _ratio("values", "absolute", "elements"),
    "pearson": Measure("values", ("target", "value"), _pearson, _correlation),
    "spearman": Measure("values", ("target", "value"), _spearman, _correlation),
    "accuracy": _ratio("labels", "right", "labels"),
    "top1_accuracy": _ratio("labels", "right", "labels"),
    "top5_accuracy": _ratio("ranks", "top5", "labels"),
    "f1": Measure("labels", ("positive", "said_positive"), _binary, lambda s: s[..., 0] / s[..., 1].clip(1)),
    "macro_f1": Measure("labels", ("true", "said"), _confusion, _macro_f1),
    "matthews": Measure("labels", ("true", "said"), _confusion, _matthews),
    "fully_correct_output_rate": _ratio("outputs", "whole", ""),
    "symbol_accuracy": _ratio("symbols", "symbols_right", "symbols"),
    "nll": _ratio("loss", "loss", "tokens"),
    "perplexity": _ratio("loss", "loss", "tokens", np.exp),
    "perplexity_per_word": _ratio("loss", "loss", "tokens", np.exp, "words"),
    "bits_per_character": _ratio("loss", "loss", "tokens", _bits, "characters"),
    "bits_per_byte": _ratio("loss", "loss", "tokens", _bits, "bytes"),
}
