"""Opens a user's corpus once for all the models of a command, and says once what was inferred."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from seqarena.core.registry import SPLITS
from seqarena.datasets.text.stored_text import Text
from seqarena.datasets.text.vocabulary import END_OF_TEXT
from seqarena.own_data.examples.corpus.cutting import cut, ends_with_a_document, head
from seqarena.own_data.examples.corpus.fields import CuttingConfig
from seqarena.own_data.examples.corpus.files import CorpusFiles
from seqarena.own_data.examples.corpus.gathering import Found, gathered
from seqarena.own_data.examples.corpus.id_files import USUAL_ENDS
from seqarena.own_data.tables.folders import SplitFiles, Stamp, stamp_of
from seqarena.own_data.tables.table import listed, span_of
from seqarena.utils.console import note
from seqarena.utils.errors import InputError
from seqarena.utils.files import cache_folder

_FEWEST_CHARACTERS = 100


@dataclass(frozen=True)
class Corpus:
    source: CorpusFiles
    files: SplitFiles
    texts: dict[str, Text]
    found: Found
    given: int
    """How many splits its files or columns name."""
    shortened: dict[str, int]
    """The bytes of each held-out split of which only the start is kept."""

    @property
    def holds_ids(self) -> bool:
        return self.found.highest_id is not None

    @property
    def has_documents(self) -> bool:
        return any(text.about.documents for text in self.texts.values())

    def amount(self, split: str) -> str:
        about, kind = self.texts[split].about, "tokens" if self.holds_ids else "characters"
        if about.documents:
            return f"{about.documents:,} ({about.characters + about.documents * self.holds_ids:,} {kind})"
        return f"{about.characters:,}" + f" {kind}" * (split == "train" or self.has_documents)


def load_corpus(source: CorpusFiles, fields: CuttingConfig, end: int | None = None) -> Corpus:
    """`end` is the end-of-text token of the tokeniser that ids are said to be of."""
    reading = fields.model_copy(update={"unit": "character", "goal": None, "copies": "apart"})
    load = partial(_load, source, reading, end, (cache_folder(), stamp_of(source.all)))
    if not load().texts["train"].is_current:  # a notebook outlives its commands
        _load.cache_clear()
    return load()


@lru_cache(maxsize=4)
def _load(source: CorpusFiles, fields: CuttingConfig, end: int | None, stamp: tuple[Path, Stamp]) -> Corpus:
    files = source.by_split(fields.strict)
    given, found = gathered(files, source.form, fields, end)
    if source.form == "running" and fields.mark not in (None, END_OF_TEXT) and not found.marks:
        raise InputError(
            f"task.separator is {fields.mark!r}, which {source.path} does not have. Give the mark as the file has it, "
            "with its kind of line end, or none."
        )
    (train, *held), most, lines = given.values(), fields.most_held_out, found.sequences.get("train", 0)
    if len(held) == 1:
        parts = [*cut(train, [1 - fields.valid_share], most, lines), *held]
    elif not held:
        parts = cut(train, [1 - fields.valid_share - fields.test_share, 1 - fields.test_share], most, lines)
    else:
        parts = [train, *held]
    texts = dict(zip(SPLITS, parts, strict=True))
    shortened = {split: len(texts[split]) for split in SPLITS[1:] if most and len(texts[split]) > 2 * most}
    texts |= {split: head(texts[split], most or 0) for split in shortened}
    abouts = [text.about for text in texts.values()]
    if sum(each.characters for each in abouts) < _FEWEST_CHARACTERS or any(each.is_blank for each in abouts):
        what = "characters" if found.highest_id is None else "tokens"
        raise InputError(f"{source.path} is too short to fill three splits. Give at least {_FEWEST_CHARACTERS} {what}.")
    return Corpus(source, files, texts, found, len(given), shortened)


def describe(corpus: Corpus, modelled: str) -> None:
    """`modelled` says by which symbols."""
    found, (train, valid, test) = corpus.found, map(corpus.amount, SPLITS)
    how = "in order" if corpus.given == 1 else "by file" if len(corpus.files) > 1 else "by its column"
    if corpus.given == 2:
        held = _names(list(corpus.files.values())[-1]) if len(corpus.files) > 1 else "the second"
        how = f"with {held} as the test split, and validation from training's end"
    cuts = [corpus.texts[split] for split in SPLITS[: 3 - corpus.given]]
    is_torn = corpus.has_documents and not all(map(ends_with_a_document, cuts))
    lines = [
        f"{corpus.source.path.name}: {_what(corpus, modelled)}.",
        f"Split {how}: {train} to train on, {valid} to validate and {test} to test.",
        *["The documents are too few or too unequal to stay whole."] * is_torn,
        *(f"Read one after another: {_names(parts)}." for parts in corpus.files.values() if len(parts) > 1),
        *[f"Files left out: {listed(corpus.source.passed_over, 6)}."] * bool(corpus.source.passed_over),
        *[f"Columns left out: {listed(found.left_out)}."] * bool(found.left_out),
        *[f"Empty documents left out: {found.empty:,}."] * bool(found.empty),
        *[f"Halves of characters that became U+FFFD: {found.mended:,}."] * bool(found.mended),
    ]
    _note_once("\n  ".join(lines), corpus.texts["train"])


@lru_cache(maxsize=4)
def _note_once(message: str, about: Text) -> None:
    note(message)


def _what(corpus: Corpus, modelled: str) -> str:
    found = corpus.found
    where = f" in '{found.column}'" * bool(found.column)
    if corpus.source.form == "fasta":
        return (
            f"{sum(found.sequences.values()):,} sequences of {span_of(found.lengths)} symbols, in FASTA. Each symbol "
            "is predicted from those before it (or classify them, with --set task.target=description)"
        )
    if corpus.holds_ids:
        whose = f", as {USUAL_ENDS[found.separator]}'s does" if found.separator in USUAL_ENDS else ""
        parted = f"; {found.separator} parts the documents{whose}" if found.separator is not None else ""
        unparted = "" if corpus.has_documents else "; one text (or --set task.separator=ID)"
        return f"token ids up to {found.highest_id:,}{where}{unparted or parted}. They are {modelled}"
    if not corpus.has_documents:
        return f"running text, {modelled}"
    marked = " between marks (or --set task.separator=none)" * bool(found.marks)
    return f"documents{where}{marked}, {modelled}"


def _names(files: Sequence[Path]) -> str:
    names = [file.name for file in files]
    return ", ".join(names) if len(names) < 6 else f"the {len(names):,} files from {names[0]} to {names[-1]}"
