"""Calls a task written in Python for each split and test length, and keeps repeated examples out of the scores."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, islice, product
from typing import Any

import numpy as np
from jaxtyping import Shaped
from numpy import ndarray

from seqarena.core.registry import SPLITS
from seqarena.own_data.examples.dataset import Sequences
from seqarena.own_data.examples.python_checks import CONTRACT, PythonExample, gather
from seqarena.own_data.splits.leakage import RelatedExamples, unscored_where_possible
from seqarena.own_data.splits.splitting import LEFT_OUT, Splits
from seqarena.own_data.splits.stretch_hashes import of_sequences
from seqarena.own_data.tables.table import listed
from seqarena.plugins.loading import Plugin, describe_plugin_error
from seqarena.tasks.base import Indices
from seqarena.tasks.lengths import set_at
from seqarena.utils.console import note
from seqarena.utils.errors import InputError, SeqarenaError

Fingerprints = Shaped[ndarray, " sequence"]

MAX_EXAMPLES = 2_000_000
_KEEP = 'or if inputs are meant to recur, set its copies = "keep"'
_COMPARED = 16  # examples, of two calls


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
    hashes, inside = of_sequences(data.values, data.lengths), data.splits.parts != LEFT_OUT
    _require_other_examples(data, hashes, plugin.name, fields.get("length"), test_lengths)
    if getattr(plugin.target, "copies", "apart") != "keep":
        if strict:
            _require_other_splits(data, hashes, plugin.name)
        copies = np.zeros(len(hashes), bool)
        copies[inside] = RelatedExamples.of(hashes[inside]).copies(data.splits.parts[inside])
        further = {name: _unseen(data, hashes, name, strict, plugin.name) for name in data.further_sets}
        data = replace(
            data, splits=unscored_where_possible(data.splits, copies, strict, plugin.name, _KEEP), further_sets=further
        )
    splits = Splits(
        data.splits.parts[inside],
        data.splits.how,
        copies=None if data.splits.copies is None else data.splits.copies[inside],
    )
    inputs = "tokens" if data.values.ndim == 1 else f"{data.values.shape[1]:,} numbers a step"
    goal = (
        f"classification, with {len(data.classes):,} labels ({listed(data.classes, 6)})"
        if data.classes
        else "regression"
    )
    _tell_once(
        f"{plugin.name}: sequences of up to {data.longest_in_splits:,} steps. Inputs: {inputs}.\n"
        f"  Goal: {goal}, of each {'step' if data.per_step else 'sequence'}.\n  {splits.describe('sequences')}"
    )
    return data


def _require_other_examples(
    data: Sequences, hashes: Fingerprints, name: str, length: Any, test_lengths: Sequence[int]
) -> None:
    """A function that ignores its length would seem to be solved at every one."""
    own = hashes[data.splits.members("test")]
    for other in test_lengths:
        if other != length and np.array_equal(hashes[data.further_sets[set_at("test", other)]], own):
            raise InputError(
                f"{name} gives the same examples with length={other} as with length={length}. Make it use that "
                "argument, or leave task.test_lengths out."
            )


def _require_other_splits(data: Sequences, hashes: Fingerprints, name: str) -> None:
    """Few possible inputs recur by nature, but not many in the same order."""
    for earlier, later in combinations(SPLITS, 2):
        first, second = (hashes[data.splits.members(split)] for split in (earlier, later))
        shared = min(len(first), len(second))
        if np.array_equal(first[:shared], second[:shared]) and len(np.unique(first[:shared])) >= _COMPARED:
            raise InputError(
                f"{name} gives the same examples for {later} as for {earlier}. Make them depend on the split, as in "
                'numpy.random.default_rng(list(split.encode())), or if they are meant to, set its copies = "keep".'
            )


def _unseen(data: Sequences, hashes: Fingerprints, name: str, strict: bool, task: str) -> Indices:
    """The members of a further set, less those that an earlier split has too, by the rule for the splits."""
    members, part = data.further_sets[name], SPLITS.index(name.partition("/")[0])
    copies = np.isin(hashes[members], hashes[np.isin(data.splits.parts, range(part))])
    alone = unscored_where_possible(
        Splits(np.full(len(members), part, np.int8), ""), copies, strict, f"{task} ({name})", _KEEP
    )
    return members[alone.members(SPLITS[part])]


@lru_cache(maxsize=4)
def _tell_once(message: str) -> None:
    note(message)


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
            yield PythonExample(split, count, np.array(_plain(pair[0])), np.array(_plain(pair[1])), length)
    except SeqarenaError:
        raise
    except Exception as error:
        raise InputError(
            f"{plugin.name} failed on the {split} split{at} ({describe_plugin_error(error)}). {CONTRACT}"
        ) from error
    if not count:
        raise InputError(f"{plugin.name} gave no {split} examples{at}. {CONTRACT}")


def _plain(value: Any) -> Any:
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value
