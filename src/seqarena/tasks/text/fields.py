"""The fields of language modelling."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from seqarena.core.config import Config
from seqarena.datasets.text.subwords import settled_name


class WindowConfig(Config):
    window: int = Field(128, ge=1, le=1_000_000)
    """How many symbols a model without carried state is given at once."""
    stride: PositiveInt | Literal["window"] | None = None
    """New targets in each window, or piece of a lane: a number, window for all, or none for three quarters."""
    history: Literal["auto", "windows", "carried"] = "auto"
    """windows, carried, or auto: carried state for the models that have it."""

    @model_validator(mode="after")
    def _stride_fits(self) -> Self:
        if isinstance(self.stride, int) and self.stride > self.window:
            raise ValueError(
                f"task.stride ({self.stride}) is longer than task.window ({self.window}), which would skip targets. "
                "Set both"
            )
        return self


class LanguageConfig(WindowConfig):
    lanes: int = Field(10, ge=1, le=4096)
    """With carried state, the number of contiguous parts that a split is scored in, each from an empty state."""
    context_probes: NonNegativeInt = 1000
    """The most windows that are read for the loss at positions past the training length; 0 for none."""
    tokenizer: str | None = None
    """bytes; bpe:N, which is learnt from the training split; hf:NAME; or the path of a tokenizer.json."""

    @field_validator("tokenizer")
    @classmethod
    def _settled(cls, name: str | None) -> str | None:
        return None if name is None else settled_name(name)


class SubwordConfig(LanguageConfig):
    tokenizer: str = "bpe:2048"
    """bytes; bpe:N, which is learnt from the training split; hf:NAME; or the path of a tokenizer.json."""
