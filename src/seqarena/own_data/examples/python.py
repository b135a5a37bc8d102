"""The examples of a task written in Python: drawn for each split and test length, checked, and searched for copies."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, islice, product
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from seqarena.core.registry import SPLITS
from seqarena.own_data.examples.dataset import MAX_CLASSES, MAX_NUMBERS, Sequences, numbered, with_labels
from seqarena.own_data.splits.leakage import RelatedExamples, unscored_where_possible
from seqarena.own_data.splits.splitting import FURTHER, Splits
from seqarena.plugins.loading import Plugin, describe_plugin_error
from seqarena.tasks.lengths import set_at
from seqarena.utils.console import note
from seqarena.utils.errors import InputError, SeqarenaError

MAX_EXAMPLES = 2_000_000
_KEEP = 'or if inputs are meant to recur, set its copies = "keep"'
_COMPARED = 16  # examples, of two calls
UNSCORED = -1
CONTRACT = "A task takes the split's name, train, valid or test, and gives (input, target) pairs."
_MAX_TOKEN = 1_000_000

_tell_once = lru_cache(maxsize=4)(note)


class PythonExample(NamedTuple):
    task: str
    split: str
    number: int
    inputs: ndarray
    target: ndarray
    length: int | None = None
    """Set for an example that was made for one of the test lengths."""

    @property
    def set_name(self) -> str:
        return self.split if self.length is None else set_at(self.split, self.length)

    def problem(self, cause: str, fix: str) -> InputError:
        return InputError(f"{self.task}, {self.set_name} example {self.number:,}: {cause}. {fix}")


def load_examples(plugin: Plugin, fields: dict[str, Any], test_lengths: Sequence[int], strict: bool) -> Sequences:
    sets = [*product(SPLITS, [None]), *product(SPLITS[1:], test_lengths)]
    states = random.getstate(), np.random.get_state()
    try:
        data = _gather(plugin.name, (pair for split, at in sets for pair in _pairs(plugin, split, fields, at)))
        again = islice(_pairs(plugin, "valid", fields), _COMPARED)
        for index, pair in zip(data.splits.members("valid"), again, strict=False):
            if not np.array_equal(data.sequence(index).ravel(), pair.inputs.astype(data.values.dtype).ravel()):
                raise InputError(
                    f"{plugin.name} gives other examples each time it is called, so models could not be compared. "
                    "Seed its generator inside it, by the split, as in numpy.random.default_rng(list(split.encode()))."
                )
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
    _require_other_examples(data, plugin.name, fields.get("length"), test_lengths)
    if getattr(plugin.target, "copies", "apart") != "keep":
        if strict:
            _require_other_splits(data, plugin.name)
        data = replace(data, splits=_without_copies(data, strict, plugin.name))
    inputs = "tokens" if data.values.ndim == 1 else f"{data.values.shape[1]:,} numbers a step"
    goal = f"classification{with_labels(data.classes)}" if data.classes else "regression"
    _tell_once(
        f"{plugin.name}: sequences of up to {data.longest_in_splits:,} steps. Inputs: {inputs}.\n"
        f"  Goal: {goal}, of each {'step' if data.per_step else 'sequence'}.\n  {data.splits.describe('sequences')}"
    )
    return data


def _require_other_examples(data: Sequences, name: str, length: Any, test_lengths: Sequence[int]) -> None:
    """A function that ignores its length would seem to be solved at every one."""
    own = data.hashes[data.splits.members("test")]
    for other in test_lengths:
        if other != length and np.array_equal(data.hashes[data.splits.further[set_at("test", other)]], own):
            raise InputError(
                f"{name} gives the same examples with length={other} as with length={length}. Make it use that "
                "argument, or leave task.test_lengths out."
            )


def _require_other_splits(data: Sequences, name: str) -> None:
    """Few possible inputs recur by nature, but not many in the same order."""
    for earlier, later in combinations(SPLITS, 2):
        first, second = (data.hashes[data.splits.members(split)] for split in (earlier, later))
        shared = min(len(first), len(second))
        if np.array_equal(first[:shared], second[:shared]) and len(np.unique(first[:shared])) >= _COMPARED:
            raise InputError(
                f"{name} gives the same examples for {later} as for {earlier}. Make them depend on the split, as in "
                'numpy.random.default_rng(list(split.encode())), or if they are meant to, set its copies = "keep".'
            )


def _without_copies(data: Sequences, strict: bool, task: str) -> Splits:
    """A further set loses what an earlier split has too, as if it were its own split."""
    splits, further = data.splits, {}
    for name, members in splits.further.items():
        part = SPLITS.index(name.partition("/")[0])
        copies = np.isin(data.hashes[members], data.hashes[np.isin(splits.parts, range(part))])
        alone = Splits(np.full(len(members), part, np.int8), "")
        kept = unscored_where_possible(alone, copies, strict, f"{task} ({name})", _KEEP)
        further[name] = members[kept.members(SPLITS[part])]
    copies = RelatedExamples.of(data.hashes).copies(splits.parts)
    return unscored_where_possible(replace(splits, further=further), copies, strict, task, _KEEP)


def _pairs(plugin: Plugin, split: str, fields: dict[str, Any], length: int | None = None) -> Iterator[PythonExample]:
    plugin.activate()
    random.seed(split)  # for code that draws from the global generators
    np.random.seed(SPLITS.index(split))
    name, count, at = plugin.name, 0, f" with length={length}" if length else ""
    try:
        made = plugin.target(split, **fields | ({"length": length} if length else {}))
        indexed = hasattr(made, "__len__") and not hasattr(made, "__iter__")  # as a PyTorch Dataset is
        for count, pair in enumerate((made[index] for index in range(len(made))) if indexed else made, 1):
            if count > MAX_EXAMPLES:
                raise InputError(f"{name} gives more than {MAX_EXAMPLES:,} {split} examples, the limit. Make it stop.")
            if not isinstance(pair, Sequence) or len(pair) != 2:
                raise InputError(f"{name} gave a {type(pair).__name__} as its {split} example {count:,}. {CONTRACT}")
            yield PythonExample(name, split, count, _array(pair[0]), _array(pair[1]), length)
    except SeqarenaError:
        raise
    except Exception as error:
        raise InputError(
            f"{name} failed on the {split} split{at} ({describe_plugin_error(error)}). {CONTRACT}"
        ) from error
    if not count:
        raise InputError(f"{name} gave no {split} examples{at}. {CONTRACT}")


def _array(value: Any) -> ndarray:
    return np.array(value.detach().cpu().numpy() if hasattr(value, "detach") else value)


def _gather(name: str, found: Iterable[PythonExample]) -> Sequences:
    pairs: list[PythonExample] = []
    total = 0
    for pair in found:
        pairs.append(pair)
        _require_usable(pair, pairs[0])
        if (total := total + pair.inputs.size) > MAX_NUMBERS:
            raise pair.problem(f"the inputs pass {MAX_NUMBERS:,} numbers, which is the limit", "Give fewer.")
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
            raise pair.problem(f"its target has the shape {pair.target.shape}", fix)
        if target.dtype.kind == "i" and not real and target.max() < 0:
            raise pair.problem("it has no target to score", "Number the labels from 0; a negative one is not scored.")
    targets, classes = _targets(name, np.concatenate(shaped))
    parts = np.array([FURTHER if pair.length else SPLITS.index(pair.split) for pair in pairs], np.int8)
    sets = np.array([pair.set_name for pair in pairs])
    further = {own: np.flatnonzero(sets == own) for own in dict.fromkeys(sets[parts == FURTHER].tolist())}
    return Sequences(
        values=values.astype(np.int64) if tokens else values.astype(np.float32).reshape(len(values), -1),
        lengths=np.array([len(pair.inputs) for pair in pairs]), features=[], targets=targets, classes=classes,
        per_step=per_step, splits=Splits(parts, "as the task says", further=further), protocol={},
    )  # fmt: skip


def _require_usable(pair: PythonExample, first: PythonExample) -> None:
    inputs, target = pair.inputs, pair.target
    if inputs.dtype.kind not in "biuf" or inputs.ndim not in (1, 2) or not inputs.size:
        cause = f"its input is {inputs.dtype} of shape {inputs.shape}"
        raise pair.problem(cause, "Give numbers of shape (length,) or (length, channels).")
    if inputs.shape[1:] != first.inputs.shape[1:]:
        cause = f"its input has the shape {inputs.shape}, and the first {first.inputs.shape}"
        raise pair.problem(cause, "Only the length may vary.")
    kinds = "U" if first.target.dtype.kind == "U" else "biuf"
    if target.dtype.kind not in kinds or not target.size:
        cause = f"its target is {target.dtype} of shape {target.shape}"
        raise pair.problem(cause, "Give all as labels, or all as numbers.")
    if not np.isfinite(inputs).all() or (target.dtype.kind == "f" and not np.isfinite(target).all()):
        raise pair.problem("it holds NaN or an infinite number", "Give finite numbers.")


def _targets(name: str, targets: ndarray) -> tuple[ndarray, list[str]]:
    if targets.dtype.kind == "f":
        return targets.astype(np.float64).reshape(len(targets), -1), []
    if targets.dtype.kind == "U":
        distinct, places = np.unique(targets, return_inverse=True)
        codes, classes = numbered(distinct.tolist())
        labels, count = codes[places], len(classes)
    else:
        labels, count = np.maximum(targets.astype(np.int64), UNSCORED), int(targets.max()) + 1
        classes = [str(label) for label in range(min(count, MAX_CLASSES))]
    if not 2 <= count <= MAX_CLASSES:
        raise InputError(f"{name} has {count:,} labels, and needs from 2 to {MAX_CLASSES:,}. Give amounts as floats.")
    return labels, classes
