"""The kinds of input and target. A task states them, and they choose a model's encoder and head."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Vectors:
    """Real numbers: as a target, scored by squared error."""

    size: int


@dataclass(frozen=True)
class Tokens:
    """Ids in a vocabulary: as a target, scored by cross-entropy through weights that may be the embedding's."""

    size: int


@dataclass(frozen=True)
class Images:
    """Normalised pictures of shape (size, size, 3)."""

    size: int


@dataclass(frozen=True)
class Classes:
    """One of `size` labels, scored by cross-entropy. In training, a target may be a distribution over them."""

    size: int
    names: tuple[tuple[str, ...], ...] = field(default=(), repr=False)
    """Each label's name and then its synonyms, by which a pretrained model's labels are matched."""


@dataclass(frozen=True)
class Bits:
    """`size` independent yes-or-no answers, scored by the sum of their cross-entropies."""

    size: int
    rate: float = 0.5
    """Roughly the share that are yes."""


@dataclass(frozen=True)
class Signature:
    inputs: Vectors | Tokens | Images
    targets: Vectors | Tokens | Classes | Bits
    max_length: int
    """The longest sequence that training or evaluation will present."""
    causal: bool = True
    """Whether models are built in their causal form."""
    next_step: bool = False
    """Whether later inputs give the targets away, so that a model must not see them."""
    pooled: bool = False
    """Whether an example has one target, which is read from a summary of all its positions."""
    paired: bool = False
    """For a pooled task: whether an example is two sequences, in consecutive rows of a batch."""
    segmented: bool = False
    """Whether batches say which of two texts each token belongs to."""
    compressed: bool = False
    """Whether every target is decoded from its position and the output at the row's end, and from nothing else."""
