"""What a user can say about how their corpus is read and split."""

from typing import Literal

from pydantic import Field, StrictInt

from seqarena.datasets.text.characters import MOST_IDS
from seqarena.datasets.text.vocabulary import END_OF_TEXT
from seqarena.own_data.config import Names, ShareConfig


class CuttingConfig(ShareConfig):
    unit: Literal["character", "word", "token"] = "character"
    """character; word, which is whatever lies between spaces; or token: those of task.tokenizer, or a file's ids."""
    text: Names = None
    """The column that holds the documents, or their token ids."""
    goal: Literal["next-step"] | None = None
    """next-step says that a table's texts are to be modelled, and not classified."""
    separator: StrictInt | str | None = END_OF_TEXT
    """The mark between two documents of a file: a text, a token id, or none."""
    held_out: int | None = Field(5_000_000, ge=1000)
    """The most bytes that a share holds out. A split of more than twice as many is scored on so many."""

    @property
    def mark(self) -> str | None:
        return str(self.separator) if self.strict and self.separator not in (None, "") else None

    @property
    def marking_id(self) -> int | None:
        return self.separator if isinstance(self.separator, int) and 0 <= self.separator < MOST_IDS else None

    @property
    def most_held_out(self) -> int | None:
        return self.held_out if self.strict else None
