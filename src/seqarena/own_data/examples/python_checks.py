"""Checks the examples of a task written in Python, and tells from their types what kind of task it is."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from seqarena.core.registry import SPLITS
from seqarena.own_data.examples.dataset import MAX_CLASSES, MAX_NUMBERS, Sequences
from seqarena.own_data.splits.splitting import FURTHER, Splits
from seqarena.tasks.lengths import set_at
from seqarena.utils.errors import InputError
from seqarena.utils.natural_order import in_natural_order

UNSCORED = -1
CONTRACT = "A task takes the split's name, train, valid or test, and gives (input, target) pairs."
_MAX_TOKEN = 1_000_000


class PythonExample(NamedTuple):
    split: str
    number: int
    inputs: ndarray
    target: ndarray
    length: int | None = None
    """Set for an example that was made for one of the test lengths."""

    @property
    def set_name(self) -> str:
        return self.split if self.length is None else set_at(self.split, self.length)

    def problem(self, task: str, cause: str, fix: str) -> InputError:
        return InputError(f"{task}, {self.set_name} example {self.number:,}: {cause}. {fix}")


def gather(name: str, found: Iterable[PythonExample]) -> Sequences:
    pairs: list[PythonExample] = []
    total = 0
    for pair in found:
        pairs.append(pair)
        _require_usable(name, pair, pairs[0])
        if (total := total + pair.inputs.size) > MAX_NUMBERS:
            raise pair.problem(name, f"the inputs pass {MAX_NUMBERS:,} numbers, which is the limit", "Give fewer.")
    values = np.concatenate([pair.inputs for pair in pairs])
    tokens = values.ndim == 1 and values.dtype.kind != "f"
    if tokens and not 0 <= values.min() <= values.max() < _MAX_TOKEN:
        raise InputError(
            f"{name} gives whole numbers, which are tokens from 0 to {_MAX_TOKEN - 1:,}. Give amounts as floats."
        )
    per_step = all(pair.target.shape[:1] == pair.inputs.shape[:1] for pair in pairs)
    shaped = [pair.target if per_step else pair.target[None] for pair in pairs]
    real = any(target.dtype.kind == "f" for target in shaped)
    for pair, target in zip(pairs, shaped, strict=True):
        if target.shape[1:] != (shaped[0].shape[1:] if real else ()):
            fix = "Give one for the sequence, or one for each step."
            raise pair.problem(name, f"its target has the shape {pair.target.shape}", fix)
        if target.dtype.kind == "i" and not real and target.max() < 0:
            raise pair.problem(
                name, "it has no target to score", "Number the labels from 0; a negative one is not scored."
            )
    targets, classes = _targets(name, np.concatenate(shaped))
    parts = np.array([FURTHER if pair.length else SPLITS.index(pair.split) for pair in pairs], np.int8)
    sets = np.array([pair.set_name for pair in pairs])
    further = {own: np.flatnonzero(sets == own) for own in dict.fromkeys(sets[parts == FURTHER].tolist())}
    return Sequences(
        values=values.astype(np.int64) if tokens else values.astype(np.float32).reshape(len(values), -1),
        lengths=np.array([len(pair.inputs) for pair in pairs]), features=[], targets=targets, classes=classes,
        per_step=per_step, splits=Splits(parts, "as the task says", further=further), protocol={},
    )  # fmt: skip


def _require_usable(name: str, pair: PythonExample, first: PythonExample) -> None:
    inputs, target = pair.inputs, pair.target
    if inputs.dtype.kind not in "biuf" or inputs.ndim not in (1, 2) or not inputs.size:
        cause = f"its input is {inputs.dtype} of shape {inputs.shape}"
        raise pair.problem(name, cause, "Give numbers of shape (length,) or (length, channels).")
    if inputs.shape[1:] != first.inputs.shape[1:]:
        cause = f"its input has the shape {inputs.shape}, and the first {first.inputs.shape}"
        raise pair.problem(name, cause, "Only the length may vary.")
    kinds = "U" if first.target.dtype.kind == "U" else "biuf"
    if target.dtype.kind not in kinds or not target.size:
        cause = f"its target is {target.dtype} of shape {target.shape}"
        raise pair.problem(name, cause, "Give all as labels, or all as numbers.")
    if not np.isfinite(inputs).all() or (target.dtype.kind == "f" and not np.isfinite(target).all()):
        raise pair.problem(name, "it holds NaN or an infinite number", "Give finite numbers.")


def _targets(name: str, targets: ndarray) -> tuple[ndarray, list[str]]:
    if targets.dtype.kind == "f":
        return targets.astype(np.float64).reshape(len(targets), -1), []
    if targets.dtype.kind == "U":
        distinct, places = np.unique(targets, return_inverse=True)
        classes = in_natural_order(distinct.tolist())
        ranks = {label: place for place, label in enumerate(classes)}
        labels, count = np.array([ranks[label] for label in distinct.tolist()])[places], len(classes)
    else:
        labels, count = np.maximum(targets.astype(np.int64), UNSCORED), int(targets.max()) + 1
        classes = [str(label) for label in range(min(count, MAX_CLASSES))]
    if not 2 <= count <= MAX_CLASSES:
        raise InputError(f"{name} has {count:,} labels, and needs from 2 to {MAX_CLASSES:,}. Give amounts as floats.")
    return labels, classes
