"""Which passages of a corpus's splits a model has learnt from, and so are left out of its score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from seqarena.core.registry import SPLITS
from seqarena.datasets.text.copies import Copies, Span, copies_in, without
from seqarena.datasets.text.stored_text import Text
from seqarena.own_data.config import CopiesConfig
from seqarena.own_data.rules import repeated_lines
from seqarena.own_data.splits.splitting import COPIES_LEFT_OUT, WITH_COPIES
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

_ENOUGH_LEFT = 1000  # characters
_FEWEST_LEFT = 50


@dataclass
class TextCopies:
    path: Path
    texts: Mapping[str, Text]
    symbols: str
    """What they are counted in."""
    settings: CopiesConfig
    stored: Mapping[str, Any]
    """`seen_elsewhere`, as it was stored with the weights."""
    learnt: Mapping[str, Text]
    """The splits of an earlier text, which the weights were trained and selected on."""
    met: Mapping[str, Sequence[str]]
    """For splits of this text: those of the earlier one that they must not repeat."""

    @cached_property
    def seen_elsewhere(self) -> dict[str, Copies]:
        """By a split's fingerprint: what the weights have met in other texts."""
        found = {key: Copies.from_json(stored) for key, stored in self.stored.items()}
        if any(text.about != self.texts[split].about for split, text in self.learnt.items()):
            for split, earlier in self.met.items():
                text, others = self.texts[split], [self.learnt[name] for name in earlier if name in self.learnt]
                if (copies := copies_in(text, others)).spans:
                    found[text.about.fingerprint] = copies | found.get(text.about.fingerprint, Copies())
        return found

    @cached_property
    def _copies(self) -> dict[str, Copies]:
        """For each split: the passages that an earlier one has too, or that the weights have met."""
        found, search = {}, copies_in if self.settings.strict else repeated_lines
        for number, split in enumerate(SPLITS):
            text, earlier = self.texts[split], [self.texts[name] for name in SPLITS[:number]]
            own = search(text, earlier) if earlier else Copies()
            found[split] = own | self.seen_elsewhere.get(text.about.fingerprint, Copies())
        return found

    def _size(self, split: str) -> int:
        return self.texts[split].about.characters

    def _copied(self, split: str) -> int:
        return sum(end - start for start, end in self._copies[split].spans)

    def _leaves(self, split: str, enough: int) -> bool:
        return self._size(split) - self._copied(split) >= min(enough, self._size(split) / 2)

    @cached_property
    def _left_out(self) -> dict[str, Sequence[Span]]:
        """A text that says the same over and over has no new part to be scored on, and stays whole."""
        return {
            split: copies.spans
            for split, copies in (self._copies if self.settings.parts_copies else {}).items()
            if copies.spans and (not copies.by_nature or self._leaves(split, _ENOUGH_LEFT))
        }

    def left_out_of(self, name: str) -> int:
        return self._copied(name) if name in self._left_out else 0

    def text(self, name: str) -> Text:
        """Of a split, or of its set with the copies."""
        if name not in self._left_out:
            return self.texts[name.removesuffix(WITH_COPIES)]
        text = without(self.texts[name], self._left_out[name])
        if text.about.is_blank or not self._leaves(name, _FEWEST_LEFT):
            raise InputError(
                f"{self._copied(name):,} of the {self._size(name):,} {self.symbols} of the {name} split of "
                f"{self.path.name} are copies of text that the model learns from, which leaves too little to score. "
                "Give text that it has not seen, or score what it remembers with --set task.copies=keep."
            )
        return text

    def protocol(self) -> dict[str, Any]:
        if not self._left_out:
            return {}
        # Weights from different texts have met different passages, and are then not scored on the same.
        return COPIES_LEFT_OUT | ({"passages": fingerprint(repr(self._left_out))[:6]} if self.settings.strict else {})

    def warnings(self, split: str) -> list[str]:
        if not (copied := self._copied(split)):
            return []
        share = f"{copied:,} of the {self._size(split):,} {split} {self.symbols} ({copied / self._size(split):.1%})"
        fate = "are left out of the score" if split in self._left_out else "are scored, which flatters the score"
        return [f"{share} are duplicates of text that the model learns from, and {fate}"]
