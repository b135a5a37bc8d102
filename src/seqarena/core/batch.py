"""A batch as a task emits it, and a model's verdicts on it as metrics read them. NumPy only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float64, Int64, Shaped
from numpy import ndarray


@dataclass(frozen=True)
class Batch:
    inputs: Shaped[ndarray, "batch length ..."]
    targets: Shaped[ndarray, "target ..."]
    """Only those that are scored, row by row."""
    scored: Bool[ndarray, "batch length"] | None = None
    """The positions that have a target. None means one for each row, read at the row's end."""
    lengths: Int64[ndarray, " batch"] | None = None
    """Set when rows are padded, which is always on the right."""
    continues: Bool[ndarray, " batch"] | None = None
    """Set when state is carried: the rows that go on from the same row of the batch before."""
    facts: Mapping[str, Shaped[ndarray, " target"]] = field(default_factory=dict)
    """What metrics need to know of each target, such as its size in bytes. Models never see it."""
    spacing: int = 1
    """How many of training's time steps lie between two positions: 2 for audio at half the rate."""
    segments: Int64[ndarray, "batch length"] | None = None
    """Set when a row joins two texts: 0 in the first, 1 in the second."""
    ids: Int64[ndarray, " target"] | None = None
    """Each target's example, by its number in the set. None numbers them as they come, whatever the batch size."""

    @classmethod
    def of_endings(cls, rows: Sequence[Int64[ndarray, " _length"]], counts: Sequence[int]) -> "Batch":
        """The last `counts` tokens of each row are targets, each predicted from all that comes before it."""
        inputs, lengths = pad_rows([row[:-1] for row in rows])
        targets = np.concatenate([row[-count:] for row, count in zip(rows, counts, strict=True)])
        from_end = lengths[:, None] - np.arange(inputs.shape[1])
        return cls(inputs, targets, (from_end > 0) & (from_end <= np.array(counts)[:, None]), lengths)

    def numbered(self, examples: Int64[ndarray, " example"]) -> "Batch":
        """With the ids of its rows, or of its pairs of rows."""
        return replace(self, ids=examples if self.scored is None else np.repeat(examples, self.scored.sum(axis=1)))

    def ids_after(self, seen: int) -> Int64[ndarray, " target"]:
        """Its own `ids`, or else those that follow the examples of the batches before."""
        ids = self.numbered(seen + np.arange(self.examples)).ids if self.ids is None else self.ids
        assert ids is not None
        return ids

    def part(self, chosen: Bool[ndarray, " target"]) -> "Batch":
        """Some of the targets, with the rows that hold them."""
        if self.scored is None:
            rows, scored = np.repeat(chosen, len(self.inputs) // len(self.targets)), None
        else:
            scored = np.zeros_like(self.scored)
            scored[self.scored] = chosen
            rows = scored.sum(axis=1) > 0
        return replace(self, scored=scored).take(rows, chosen)

    def take(self, rows: slice | Bool[ndarray, " batch"], targets: slice | Bool[ndarray, " target"]) -> "Batch":
        """`targets` must be those of these rows."""
        by_row = {name: getattr(self, name) for name in ("inputs", "scored", "lengths", "continues", "segments")}
        return replace(
            self,
            **{name: array[rows] for name, array in by_row.items() if array is not None},
            targets=self.targets[targets],
            facts={name: fact[targets] for name, fact in self.facts.items()},
            ids=None if self.ids is None else self.ids[targets],
        )

    @property
    def examples(self) -> int:
        """Its rows, or its pairs of rows."""
        return len(self.targets if self.scored is None else self.inputs)

    @cached_property
    def places(self) -> tuple[Int64[ndarray, " target"], Int64[ndarray, " target"]]:
        """The row and the position of each target."""
        if self.scored is not None:
            rows, positions = np.nonzero(self.scored)
            return rows, positions
        size, length = self.inputs.shape[:2]
        return np.arange(size), (np.full(size, length) if self.lengths is None else self.lengths) - 1


@dataclass(frozen=True)
class Scored:
    batch: Batch
    loss: Float64[ndarray, " target"]
    answers: Shaped[ndarray, "target ..."] | None = None
    """The model's best guesses, if the task asked for them."""
    outputs: Shaped[ndarray, "target size"] | None = None
    """What the head gives for each target, such as log-probabilities, if the task asked for it."""

    def part(self, chosen: Bool[ndarray, " target"]) -> "Scored":
        answers, outputs = (None if each is None else each[chosen] for each in (self.answers, self.outputs))
        return Scored(self.batch.part(chosen), self.loss[chosen], answers, outputs)


def pad_rows(
    rows: Sequence[Shaped[ndarray, "_length ..."]],
) -> tuple[Shaped[ndarray, "batch length ..."], Int64[ndarray, " batch"]]:
    """Stack rows of unequal length, with zeros on the right, and give their lengths."""
    lengths = np.array([len(row) for row in rows], dtype=np.int64)
    padded = np.zeros((len(rows), lengths.max(), *rows[0].shape[1:]), dtype=rows[0].dtype)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return padded, lengths
