"""The contract of a task: data, what is scored, and the trivial baseline. NumPy only."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self

from jaxtyping import Float32, Float64, Int, Int64, Shaped, UInt8
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.core.config import Config, S
from seqarena.core.metric import Metric
from seqarena.core.provenance import Provenance
from seqarena.core.signature import Signature
from seqarena.core.units import Units, independent

if TYPE_CHECKING:
    from PIL.Image import Image

_LONG = 256  # positions; a text of GLUE is shorter, and every task of Long Range Arena at least as long


Scorer = Callable[[str, Batch], Scored]
"""A baseline, which is given a set's name and one of its batches."""


class Tokenizer(Protocol):
    """A way of cutting any text into bytes or subwords."""

    size: int
    start: int
    """Leads a stream, so that its first token is a target too."""
    end: int
    """Follows each document."""
    prefix: Sequence[int]
    """What the tokeniser itself puts before a text; often nothing."""

    @property
    def fingerprint(self) -> str: ...

    def ids_of(self, texts: Sequence[str]) -> Sequence[Int[ndarray, " _token"]]:
        """As `encode`, for many texts at once and without offsets."""

    def encode(self, text: str) -> tuple[Int64[ndarray, " token"], Int64[ndarray, " token"]]:
        """The ids, with no special token added, and the offset in `text` at which each ends."""

    def decode(self, ids: Sequence[int]) -> str: ...

    def is_special(self, token: int) -> bool: ...

    def byte_sizes(self) -> Int64[ndarray, " size"]: ...


class PairTokenizer(Protocol):
    """Cuts one text, or two, into one row for an encoder."""

    size: int
    mask: int | None
    """The token that hides another."""
    unknown: int | None
    description: str

    def pieces(self, words: Sequence[str]) -> Sequence[Sequence[int]]:
        """Each word's ids, as in running text."""

    def rows(self, texts: Sequence[Sequence[str]], length: int) -> Sequence[tuple[Sequence[int], Sequence[int], bool]]:
        """For each text or pair: at most `length` ids with the special ones, their segments, and whether it was cut."""

    @property
    def frame(self) -> tuple[Sequence[int], Sequence[int]]:
        """The special tokens before and after a single text."""


class Preprocessor(Protocol):
    """A pretrained model's own way of preparing a picture for evaluation."""

    @property
    def size(self) -> int: ...

    @property
    def description(self) -> str: ...

    def __call__(self, image: "Image") -> Float32[ndarray, "size size 3"]: ...

    def normalise(self, pixels: UInt8[ndarray, "size size 3"]) -> Float32[ndarray, "size size 3"]:
        """Its last step alone, for crops that training has made."""


@dataclass(frozen=True)
class Resources:
    """What a task may use besides its settings."""

    data_dir: Path | None = None
    fitted: Mapping[str, Any] | None = None
    """What `Task.fitted` gave when the model was trained."""
    tokenizer: Tokenizer | None = None
    stateful: bool = False
    """Whether the model can carry state from one batch to the next."""
    pair_tokenizer: PairTokenizer | None = None
    preprocessor: Preprocessor | None = None
    path: Path | None = None
    """The user's own data, where that was named in place of a task."""
    may_never_forget: bool = False
    """Whether that state may be any layer's. DeltaNet's, for one, does not fade."""


@dataclass(frozen=True)
class BatchRequest:
    """Everything that a step's training data depends on, so that resuming needs no loader state."""

    seed: int
    step: int
    size: int
    stage: int | None = None
    """How far a curriculum has come, if there is one."""
    progress: float = 1.0
    """For a task that `eases_in`: the share of the budget that is gone."""


class Task(ABC, Generic[S]):
    """Constructing a task reads nothing; data is opened when a split is first needed."""

    config_class: ClassVar[type[Config]] = Config
    version: ClassVar[int] = 1
    """Raised whenever the same settings would give other data or another score."""
    metrics: Sequence[Metric]
    """The first one selects checkpoints and ranks models."""
    baseline: str
    """The trivial predictor that `baseline_scores` implements, in words."""
    reads_answers: ClassVar[bool] = True
    """False spares the model from finding its best guess when every metric comes from the loss."""
    wants_causal: ClassVar[bool] = False
    """Whether looking ahead would be an advantage, although it gives no target away."""
    reads_outputs: ClassVar[bool] = False
    """True where a metric needs more than the best guess."""
    hub_role: ClassVar[str | None] = None
    """What a model from the hub is loaded as: a key of `HUB_ADAPTERS`. None if no such model can take the task."""
    fits: ClassVar[str] = ""
    """The key under which `fitted` keeps what was learnt. Weights are scored only on a task that fits the same."""
    is_generated: ClassVar[bool] = False
    """Whether its examples come from seeds alone, so that `seqarena.batches` can serve them."""
    has_curriculum: ClassVar[bool] = False
    measures_state: ClassVar[bool] = False
    """True where the score depends on how much a model can keep, so that a run measures the size of its state."""

    def __init__(self, settings: S, resources: Resources) -> None:
        self.settings = settings
        self.resources = resources

    @property
    @abstractmethod
    def signature(self) -> Signature: ...

    @property
    def reach(self) -> int | None:
        """How many positions a model must see to find the answer; None where more merely helps."""
        return None

    @property
    def training_length(self) -> int:
        """The most positions that a training example may have."""
        return self.signature.max_length

    @property
    def probed_lengths(self) -> Sequence[int]:
        """The most positions of an example in training, and in each set that is scored. Models are probed at these."""
        return self.training_length, self.signature.max_length

    @property
    def memory(self) -> int | None:
        """For how many steps a recurrent model must remember in training, where that is long."""
        length = self.training_length
        return self.reach or (length if self.signature.pooled and length >= _LONG else None)

    @property
    def validates_beyond_training(self) -> bool:
        """Whether validation is harder than anything in training, so that a model may well solve none of it."""
        return False

    @abstractmethod
    def provenance(self, split: str) -> Provenance:
        """Open a split, so that missing or damaged data fails here, and say what it is."""

    @abstractmethod
    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        """The micro-batches of one step."""

    @property
    def eases_in(self) -> bool:
        """Whether training's examples grow harder as the budget is spent."""
        return False

    @property
    def cycle(self) -> int:
        """Where steps take turns at batches of several shapes: the steps in which each comes once."""
        return 1

    def eval_sets(self, split: str, limit: int | None) -> Sequence[str]:
        """The sets scored for a split: the split itself, then any named `split/key=value`."""
        return (split,)

    @abstractmethod
    def size(self, name: str) -> int:
        """The number of examples in an evaluation set; `limit` counts the same things."""

    @abstractmethod
    def eval_batches(self, name: str, batch_size: int, limit: int | None) -> Iterator[Batch]:
        """Every target of the first `limit` examples, exactly once."""

    def example_for_state(self, split: str) -> Shaped[ndarray, "1 length ..."]:
        """The inputs after which a model's state is measured. That of attention grows with their length."""
        return next(self.eval_batches(split, 1, 1)).inputs[:1]

    def units(self, name: str, limit: int | None) -> Units:
        """The independent parts of a set. They must not depend on the model, or on how the set is batched."""
        return independent(self.scored_size(name, limit))

    def scored_size(self, name: str, limit: int | None) -> int:
        size = self.size(name)
        return min(size, limit or size)

    def examples_in(self, batch: Batch) -> int:
        return len(batch.inputs)

    def sampled(self, split: str, limit: int | None) -> Self:
        """The task, with `limit` counting a fixed sample of the whole split. Itself, if the first are such a sample."""
        return self

    def count(self, batch: Batch) -> int:
        """What a result's `count` counts."""
        return len(batch.targets)

    @abstractmethod
    def baseline_scores(self, batch: Batch) -> Scored:
        """The trivial baseline's losses and answers."""

    def as_counted(self, name: str, scored: Scored) -> Scored:
        """A model's losses and answers, as they enter the score of that set."""
        return scored

    def baselines(self) -> Mapping[str, Scorer]:
        """Where there are more than the trivial one: all, by what they are in words, the best on validation first."""
        return {}

    @property
    def baseline_to_beat(self) -> str:
        return next(iter(self.baselines()), self.baseline)

    def part_totals(self, name: str, scored: Scored) -> Mapping[str, Float64[ndarray, " total"]]:
        """For parts of a set, such as `series=a`: the number of targets, and the sums of the first metrics."""
        return {}

    def inactive(self) -> dict[str, str]:
        """As `Config.inactive`, for this model."""
        return self.settings.inactive()

    def training_only(self, split: str) -> Sequence[str]:
        """The fields that do not bear on a trained model's score on this split."""
        return ()

    def warnings(self, split: str) -> list[str]:
        """What a reader of this split's score must be told."""
        return []

    @classmethod
    def implied(cls, asked: Mapping[str, Any]) -> dict[str, Any]:
        """Further settings without which those asked for would not change a trained model's score."""
        return {}

    def protocol(self) -> dict[str, Any]:
        """The settings that decide what is scored. Runs that differ here never share a table."""
        return self.settings.model_dump(mode="json")

    def context(self) -> dict[str, Any]:
        """How much history a model is given, where that may differ between runs of one table."""
        return {}

    def training_range(self) -> dict[str, int]:
        """For sets named `split/key=value`: the highest value of each key that training has seen."""
        return {}

    def borrowed(self) -> str | None:
        """A hash of what its settings only name, such as a tokeniser's file."""
        return None

    def passes_after(self, targets: int) -> float | None:
        """On text: how often training that has scored so many has gone through its split."""
        return None

    def selection(self) -> str:
        """A sentence for the report, where validation is not simply more of what is tested."""
        return ""

    def fitted(self) -> dict[str, Any]:
        """What was learnt from the training split, such as a vocabulary. It is stored with the weights."""
        return {}

    def after(self, earlier: "Task[Any]", scored: str | None, *, as_stored: bool = True) -> "Task[Any]":
        """The task for weights that were trained on `earlier`: the split `scored` leaves out what they have met.

        `scored` is None where nothing is. `as_stored` is False if `earlier` is not read as its run's settings say.
        """
        return self

    def overlap(self, earlier: "Task[Any]", split: str) -> list[str] | None:
        """Warnings, if the split still has examples that `earlier` trains on. None if there is no telling."""
        return None
