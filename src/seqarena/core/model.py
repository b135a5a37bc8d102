"""The contract of a whole model: the only kind that the trainer sees."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from jaxtyping import Bool, Float, Int64, Shaped
from torch import Tensor, nn

from seqarena.core.batch import Batch
from seqarena.core.config import Config
from seqarena.core.signature import Signature
from seqarena.core.task import PairTokenizer, Preprocessor, Tokenizer
from seqarena.plugins.dependencies import Dependencies
from seqarena.plugins.loading import Plugin
from seqarena.utils.transfer import to_device

State = tuple[Shaped[Tensor, "batch ..."], ...]


@dataclass(frozen=True)
class ModelInput:
    """A batch on a device: the inputs, and the positions whose output is wanted."""

    inputs: Shaped[Tensor, "batch length ..."]
    lengths: Int64[Tensor, " batch"] | None
    continues: Bool[Tensor, " batch"] | None
    keep: int
    """No position before the last `keep` is read."""
    index: Int64[Tensor, " target"] | None
    """Which of those are read, flattened; None if all are."""
    teacher: Shaped[Tensor, "target ..."] | None = None
    """The targets, for a decoder to be fed. Only the training loop sets it."""
    spacing: int = 1
    segments: Int64[Tensor, "batch length"] | None = None

    @classmethod
    def of(cls, batch: Batch, device: torch.device, teacher: Tensor | None = None) -> "ModelInput":
        # Found on the host, since a boolean mask on a GPU would make every step wait for it.
        rows, positions = batch.places
        size, length = batch.inputs.shape[:2]
        first = int(positions.min())
        keep = length - first
        index = None if len(rows) == size * keep else rows * keep + positions - first
        lengths, continues, on_device, segments = (
            None if array is None else to_device(array, device)
            for array in (batch.lengths, batch.continues, index, batch.segments)
        )
        inputs = to_device(batch.inputs, device)
        return cls(inputs, lengths, continues, keep, on_device, teacher, batch.spacing, segments)

    def read(self, hidden: Float[Tensor, "batch tail width"]) -> Float[Tensor, "target width"]:
        flat = hidden[:, -self.keep :].flatten(0, 1)
        return flat if self.index is None else flat.index_select(0, self.index)


@dataclass(frozen=True)
class ModelOutput:
    hidden: Float[Tensor, "... width"]
    state: State | None = None
    penalties: Mapping[str, Float[Tensor, ""]] = field(default_factory=dict)


class Head(nn.Module, ABC):
    """Turns hidden states into answers, and owns the loss."""

    is_large = False
    """Whether mixed precision is worth its rounding here."""

    @abstractmethod
    def forward(self, hidden: Float[Tensor, "target width"]) -> Float[Tensor, "target size"]:
        """Values for real targets, log-probabilities for labels and tokens, probabilities for bits."""

    @abstractmethod
    def loss(
        self, hidden: Float[Tensor, "target width"], targets: Shaped[Tensor, "target ..."]
    ) -> Float[Tensor, " target"]: ...

    @abstractmethod
    def answer(self, hidden: Float[Tensor, "target width"]) -> Shaped[Tensor, "target ..."]: ...


class Predictor(nn.Module, ABC):
    head: Head
    receptive_field: int | None = None
    """How many positions reach one output; None if there is no bound, or none is declared."""
    steps = False
    """Whether it has a `step`."""

    @abstractmethod
    def forward(self, batch: ModelInput, state: State | None = None) -> ModelOutput:
        """One hidden state for each target, for `head` to score."""

    def step(self, batch: ModelInput, state: State | None) -> ModelOutput:
        """The same for inputs that follow those that `state` remembers."""
        raise NotImplementedError(f"{type(self).__name__} cannot step")

    def trace(self, batch: ModelInput) -> Float[Tensor, "step length width"] | None:
        """For a model that works in steps on a whole state: that state over its steps, for the first row."""
        return None

    def count_parameters(self) -> int:
        """Tied weights count once, and complex ones twice."""
        return sum(p.numel() * (2 if p.is_complex() else 1) for p in self.parameters())

    def count_embedding_parameters(self) -> int:
        """Those in tables of tokens, segments and positions."""
        return sum(table.numel() for table in {m.weight for m in self.modules() if isinstance(m, nn.Embedding)})

    def count_non_embedding_parameters(self) -> int:
        """Those that do not grow with the vocabulary."""
        return self.count_parameters() - self.count_embedding_parameters()


class ModelSpec(ABC):
    """Something that a user can name as a model, before it has settings or a task."""

    name: str
    version: str
    """Changes whenever the same settings would give another model."""
    family: str
    """The section of a preset that applies to it."""
    kinds: tuple[str, ...] = ()
    """Further sections, which address what a model is. They apply in a comparison too."""
    needs: tuple[str, ...] = ()
    """The settings of training without which the method is not itself. It keeps its own in a comparison."""
    ignores: tuple[str, ...] = ()
    """The fields that a preset may give every model, and that this one lacks."""
    reference: str | None = None
    """How a later process finds it again; None for an object that lives in this one."""
    has_causal_form = True
    stateful = False
    """Whether training carries its state from batch to batch by default."""
    may_carry = False
    """Whether it can on request, if its layers have a sound `step`."""
    mixes_precision = True
    pretrained = False
    """True if `build` gives weights from the hub, which also fix the model's shape."""
    origin: str | None = None
    """The name of those weights."""
    regularisation: Mapping[str, float] = {}
    """The fields, such as dropout, with which those weights were trained. A user may change them."""
    penalties: tuple[str, ...] = ()
    """The names of those in its `ModelOutput`, which a recipe's hook adds to the loss."""
    is_plugin = False
    """True for code that our tests have never seen, which is probed before it trains."""
    plugins: Sequence[Plugin] = ()
    """That code."""

    @property
    def dependencies(self) -> list[Dependencies]:
        return [plugin.dependencies for plugin in self.plugins]

    @property
    def longest(self) -> int | None:
        """The most positions that pretrained weights take."""
        return None

    @property
    def tokenizer(self) -> Tokenizer | None:
        return None

    @property
    def pair_tokenizer(self) -> PairTokenizer | None:
        return None

    @property
    def preprocessor(self) -> Preprocessor | None:
        return None

    def defaults(self, task_fields: type[Config]) -> dict[str, Any]:
        """Dotted settings that the model itself prefers to a task's defaults, such as its context length."""
        return {}

    def shape(self, signature: Signature) -> dict[str, Any]:
        """The fields that pretrained weights fix, with their values."""
        return {}

    def require_suited_to(self, signature: Signature) -> None:  # noqa: B027
        """Refuse a task that no settings would make possible."""

    def stack(self, settings: Config) -> dict[str, Any] | None:
        """What stands around its layer; None for a network of its own."""
        return None

    @abstractmethod
    def fields(self, signature: Signature) -> type[Config]:
        """The fields under `model.`. One called `width` is what `--params` adjusts."""

    @abstractmethod
    def build(self, settings: Config, signature: Signature) -> Predictor: ...
