"""What a user can say about their data. Whatever is left at none is inferred, or asked for."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from seqarena.core.config import Config, parse_config
from seqarena.own_data.rules import Rules
from seqarena.own_data.tables.cells.spellings import Spellings, require_one_spelling


def _as_typed(value: Any) -> Any:
    """`--set` reads 3 as a number and [a, b] as a list, but a column's name is text."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else None if value is None else str(value)


Names = Annotated[str | None, BeforeValidator(_as_typed)]


class CopiesConfig(Rules):
    copies: Literal["apart", "keep"] = "apart"
    """apart never scores what an earlier split holds too; keep splits and scores examples as if all were different."""

    @property
    def parts_copies(self) -> bool:
        return self.by_content and self.copies == "apart"


class ShareConfig(CopiesConfig):
    valid_share: float = Field(0.15, gt=0, lt=1)
    """The share that is held out for validation, where the data names no such split."""
    test_share: float = Field(0.15, gt=0, lt=1)
    """The same for the test split."""

    @model_validator(mode="after")
    def _leaves_training(self) -> Self:
        if self.valid_share + self.test_share >= 1:
            raise ValueError("task.valid_share and task.test_share leave nothing to train on. Lower them")
        return self

    @classmethod
    def among(cls, fields: Mapping[str, Any]) -> Self:
        return parse_config(cls, {key: value for key, value in fields.items() if key in cls.model_fields}, "task")


class BaselineConfig(Config):
    baselines: Literal["all", "trivial"] = "all"
    """all fits seasonal and linear baselines too, and the best on validation is the one to beat."""


class SpellingConfig(ShareConfig):
    spellings: Spellings = "ask"
    """Whether labels, series or groups that are spelt almost alike, such as Am and AM, are the same or different."""

    def require_one_spelling(self, names: Iterable[str], what: str, where: Path) -> None:
        if self.spellings == "ask":
            require_one_spelling(names, what, where, "--set task.spellings=")


class TableConfig(SpellingConfig):
    target: Names = None
    """The column to predict, or several with commas."""
    goal: Literal["classification", "regression", "next-step"] | None = None
    """classification, regression or next-step."""
    time: Names = None
    """The column that orders the rows, or several, as in date,hour. The latest rows are the test split."""
    group: Names = None
    """A column, such as the patient, each of whose values stays within one split."""
    split: Names = None
    """A column that says train, valid or test."""
    extremes: Literal["ask", "real", "missing"] = "ask"
    """What values such as -9999, far from all others, are: real measurements, or marks of missing ones."""
    missing: Names = None
    """What marks a missing value besides an empty cell and NA, such as -9999; or several, with commas."""

    @property
    def missing_marks(self) -> frozenset[str] | None:
        """None where a missing value is an error."""
        return frozenset(map(str.strip, (self.missing or "").split(","))) if self.by_content else None


class SeriesConfig(TableConfig):
    inputs: Names = None
    """The columns that models read, with commas; by default all that hold numbers."""
    sequence: Names = None
    """The column that says which sequence a step belongs to, or several with commas; single for one series."""
    rows: Literal["steps", "sequences"] | None = None
    """Whether rows are steps or sequences."""
    channels: Literal["last", "first"] | None = None
    """last for arrays of shape (sequence, step, channel), and first for (sequence, channel, step)."""
    standard: Literal["ett"] | None = None
    """ett splits, scales and forecasts as figures on the ETT data are published."""


class TextColumnConfig(TableConfig):
    text: Names = None
    """The column of texts, or two for pairs."""
    unit: Literal["character", "word"] | None = None
    """character, or word for word pieces; by default character where most texts have no spaces."""


class Choices(SeriesConfig, TextColumnConfig):
    """All that decides how a table is read."""


class LengthConfig(Config):
    length: int = Field(16_384, ge=1, le=1_000_000)
    """The most steps of a sequence that are read, from its start."""


class RecordingConfig(BaselineConfig, LengthConfig, SpellingConfig):
    features: Literal["mfcc", "raw"] = "mfcc"
    """mfcc is 160 frames a second, of 20 coefficients; raw is 16,000 samples a second."""
    group: Names = Field(None, max_length=200)
    """A regular expression that finds, in a file's name, what must stay within one split: ^[^_]+ for anna_03.wav."""
    label: Names = Field(None, max_length=200)
    """A regular expression that finds the class in a file's name. By default, its folder or the name's start."""

    @field_validator("group", "label")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            return pattern and re.compile(pattern).pattern
        except re.error as error:
            raise ValueError(f"it should be a regular expression ({error})") from None
