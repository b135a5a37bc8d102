"""Which files a corpus consists of, in which form, and of which split each is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from seqarena.core.registry import SPLITS
from seqarena.datasets.io.formats import FASTA, FASTA_SUFFIXES, known_format, suffix_of, unpacked_name
from seqarena.own_data.examples.corpus.id_files import is_binary
from seqarena.own_data.rules import Rules
from seqarena.own_data.tables import folders
from seqarena.own_data.tables.column_names import SPLIT_NAMES
from seqarena.own_data.tables.folders import SplitFiles
from seqarena.own_data.tables.open_table import TABLE_SUFFIXES
from seqarena.own_data.tables.table import listed
from seqarena.utils.errors import InputError

TEXT_SUFFIXES = {".txt", ".text", ".md", ".tokens", ".raw"}

Form = Literal["running", "fasta", "files", "rows", "ids"]
"""One text; sequences; a document in each file; one in each row of a table; arrays of token ids."""

_ID_SUFFIXES = {".bin", ".npy"}
_ROW_SUFFIXES = TABLE_SUFFIXES - {".npy", ".npz"}
_BESIDE = re.compile(
    r"meta\.pkl|(tokenizer|tokenizer_config|special_tokens_map|vocab|meta(data)?)\.json|merges\.txt|_SUCCESS"
)
_OTHER_DOCUMENTS = {".rst", ".tex", ".html", ".pdf", ".doc", ".docx"}
_BY_CHANCE = 0.2  # the share of a folder's documents that may speak of trains and tests


@dataclass(frozen=True)
class CorpusFiles:
    path: Path
    form: Form
    all: tuple[Path, ...]
    """In the order in which they are read."""
    others: tuple[Path, ...] = ()
    """Data in the same folder that is in another form."""
    splits: tuple[tuple[str, tuple[Path, ...]], ...] = ()
    """Where they are settled."""
    passed_over: tuple[str, ...] = ()
    """Among documents: the files that seem to be code, or to describe them."""

    def as_split(self, strict: bool) -> "CorpusFiles":
        """As these rules split them, whatever others would say."""
        return replace(self, splits=tuple(self.by_split(strict).items()))

    def by_split(self, strict: bool) -> SplitFiles:
        """It refuses a folder with data that would be passed over."""
        if self.splits or not self.path.is_dir():
            return dict(self.splits) or {"train": self.all}
        if self.form in ("running", "fasta"):
            return folders.split_files(self.path, TEXT_SUFFIXES if self._is_text else FASTA_SUFFIXES, strict)
        fix = "Keep one form of the corpus in the folder, or name one file."
        folders.refuse_unread(self.path, [self._name(file) for file in self.others], strict, fix)
        found = self._named()
        if found.keys() <= {None} or found.keys() == {"train"}:
            found = {"train": list(self.all)}
        elif None in found or "train" not in found:
            names = [self._name(file) for file in found.get(None, ())]
            cause = f"the split of {listed(names, 6)} is unclear" if names else "no file is named as a training split"
            raise InputError(
                f"In {self.path}, {cause}. Name each file or its folder after its split, as in train/ and val/, or "
                "none of them."
            )
        for split, files in found.items():
            self._require_one_version(str(split), files)
        return {split: tuple(found[split]) for split in SPLITS if split in found}

    @property
    def _is_text(self) -> bool:
        return suffix_of(self.all[0]) in TEXT_SUFFIXES

    def _name(self, file: Path) -> str:
        return file.relative_to(self.path).as_posix()

    def _named(self) -> dict[str | None, list[Path]]:
        """By the outermost folder that speaks of a split, or else by the file's own name."""
        found: dict[str | None, list[Path]] = {}
        by_name = self.form != "files" or _are_named_by_split(self.all)
        for file in self.all:
            parts = file.relative_to(self.path).parts[: None if by_name else -1]
            found.setdefault(next(filter(None, map(folders.split_of, parts)), None), []).append(file)
        return found

    def _require_one_version(self, split: str, files: Sequence[Path]) -> None:
        """As a.jsonl and a.jsonl.gz are not. Nor need train and train_clean be, where a name gives the split."""
        seen: dict[Path, Path] = {}
        for file in files:
            if (twin := seen.setdefault(file.with_name(unpacked_name(file.name)).with_suffix(""), file)) != file:
                raise InputError(f"In {self.path}, {twin.name} and {file.name} may be the same text. Keep one there.")
        named = [file.name for file in files if file.parent == self.path and folders.split_of(file.name)]
        if self.form != "files" and len(named) == len(files):
            folders.require_parts(self.path, split, [re.sub(r"-[0-9a-f]{16}\b", "", name) for name in named])

    def sorting_folders(self) -> list[str]:
        """Those that are named after no split, and so may be classes."""
        parents = {file.parent for file in self.all} - {self.path}
        return sorted({parent.name for parent in parents if not folders.split_of(parent.name)})


def corpus_files(path: Path, rules: Rules) -> CorpusFiles | None:
    """By the files' names and first bytes. Whether they are a corpus at all is another question."""
    if not path.is_dir():
        return CorpusFiles(path, _form_of(path, rules), (path,))
    everything = [file for file in folders.data_files(path, TEXT_SUFFIXES) if not _BESIDE.fullmatch(file.name)]
    for suffixes in (TEXT_SUFFIXES, FASTA_SUFFIXES):
        named = folders.named_by_split(path, suffixes, rules.strict)
        if named and (not rules.strict or _are_named_by_split(everything)):
            files = tuple(file for parts in named.values() for file in parts)
            return CorpusFiles(path, "fasta" if _form_of(files[0], rules) == "fasta" else "running", files)
    everything.sort(key=lambda file: folders.in_order_of_numbers(file.relative_to(path)))
    for suffixes in ({".bin"}, {".npy"}, _ROW_SUFFIXES, TEXT_SUFFIXES) if rules.strict else ():
        chosen = tuple(file for file in everything if suffix_of(file) in suffixes)
        source = "input.txt" if suffixes <= _ID_SUFFIXES else None  # nanoGPT keeps the text beside its ids
        others = [file for file in everything if suffix_of(file) not in suffixes and file.name != source]
        if chosen and suffixes == TEXT_SUFFIXES:
            return _documents(path, chosen, others)
        if chosen and len(chosen) >= len(others):
            form = _form_of(chosen[0], rules)
            return CorpusFiles(path, form, chosen, tuple(others)) if form in ("rows", "ids") else None
    return None


def _documents(path: Path, chosen: tuple[Path, ...], others: Sequence[Path]) -> CorpusFiles:
    """Beside a table, a .rst or a .pdf describes the data. Here it may be more of it."""
    rest = sorted({*folders.all_files(path)} - {*chosen, *others})
    more = [file for file in rest if suffix_of(file) in _OTHER_DOCUMENTS and folders.is_data(file, _OTHER_DOCUMENTS)]
    names = tuple(file.relative_to(path).as_posix() for file in rest)
    return CorpusFiles(path, "files", chosen, (*others, *more), passed_over=names)


def _are_named_by_split(files: Sequence[Path]) -> bool:
    named = [file for file in files if folders.split_of(file.name)]
    return len(named) > _BY_CHANCE * len(files) or any(file.name.lower().split(".")[0] in SPLIT_NAMES for file in named)


def _form_of(file: Path, rules: Rules) -> Form:
    if rules.strict and (suffix_of(file) == ".npy" or (suffix_of(file) == ".bin" and is_binary(file))):
        return "ids"
    if rules.by_content and known_format(file) == FASTA:
        return "fasta"
    return "rows" if suffix_of(file) in _ROW_SUFFIXES else "running"
