"""Calls a task written in Python for each split and test length, and keeps repeated examples out of the scores."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, islice, product
from typing import Any

import numpy as np
from numpy import ndarray

from seqarena.core.registry import SPLITS
from seqarena.own_data.examples.dataset import Sequences, with_labels
from seqarena.own_data.examples.python_checks import CONTRACT, PythonExample, gather
from seqarena.own_data.splits.leakage import RelatedExamples, unscored_where_possible
from seqarena.own_data.splits.splitting import Splits
from seqarena.plugins.loading import Plugin, describe_plugin_error
from seqarena.tasks.lengths import set_at
from seqarena.utils.console import note
from seqarena.utils.errors import InputError, SeqarenaError

MAX_EXAMPLES = 2_000_000
_KEEP = 'or if inputs are meant to recur, set its copies = "keep"'
_COMPARED = 16  # examples, of two calls

_tell_once = lru_cache(maxsize=4)(note)


def load_examples(plugin: Plugin, fields: dict[str, Any], test_lengths: Sequence[int], strict: bool) -> Sequences:
    sets = [*product(SPLITS, [None]), *product(SPLITS[1:], test_lengths)]
    states = random.getstate(), np.random.get_state()
    try:
        data = gather(plugin.name, (pair for split, at in sets for pair in _pairs(plugin, split, fields, at)))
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
    count, at = 0, f" with length={length}" if length else ""
    try:
        made = plugin.target(split, **fields | ({"length": length} if length else {}))
        indexed = hasattr(made, "__len__") and not hasattr(made, "__iter__")  # as a PyTorch Dataset is
        for count, pair in enumerate((made[index] for index in range(len(made))) if indexed else made, 1):
            if count > MAX_EXAMPLES:
                raise InputError(
                    f"{plugin.name} gives more than {MAX_EXAMPLES:,} {split} examples, the limit. Make it stop."
                )
            if not isinstance(pair, Sequence) or len(pair) != 2:
                raise InputError(
                    f"{plugin.name} gave a {type(pair).__name__} as its {split} example {count:,}. {CONTRACT}"
                )
            yield PythonExample(split, count, _array(pair[0]), _array(pair[1]), length)
    except SeqarenaError:
        raise
    except Exception as error:
        raise InputError(
            f"{plugin.name} failed on the {split} split{at} ({describe_plugin_error(error)}). {CONTRACT}"
        ) from error
    if not count:
        raise InputError(f"{plugin.name} gave no {split} examples{at}. {CONTRACT}")


def _array(value: Any) -> ndarray:
    return np.array(value.detach().cpu().numpy() if hasattr(value, "detach") else value)
