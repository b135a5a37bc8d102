"""Whether a user's files are documents or token ids. Where they could as well be another task, it asks."""

import re
import shlex
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from seqarena.datasets.io.formats import known_format, suffix_of
from seqarena.datasets.io.text_file import TextFile
from seqarena.datasets.prepared import prepare, read_json, write_json
from seqarena.own_data.config import Choices, ShareConfig, TextColumnConfig
from seqarena.own_data.examples.corpus.columns import find_columns, open_rows
from seqarena.own_data.examples.corpus.files import CorpusFiles
from seqarena.own_data.examples.corpus.id_files import may_be_tokens, read_ids, usual_end
from seqarena.own_data.examples.from_table.loading import has_array_names, table_suffixes
from seqarena.own_data.examples.from_table.roles import known_names
from seqarena.own_data.rules import Rules
from seqarena.own_data.tables.prose import is_prose
from seqarena.own_data.tables.table import listed
from seqarena.utils.console import relayed
from seqarena.utils.errors import InputError
from seqarena.utils.files import cache_folder
from seqarena.utils.hashing import fingerprint

AS_TOKENS = "--set task.unit=token"

_LARGE = 16 << 20  # bytes; finding the encoding of a file reads all of it
_MOST_FILES = 20
_ROW_WITH_TEXT = re.compile(r'\s*\{(".*,\s*)?"text"\s*:\s*"')
_OF_TABLES = Choices.model_fields.keys() - ShareConfig.model_fields.keys() - {"unit"}


def names_columns(fields: Mapping[str, Any], besides: tuple[str, ...] = ()) -> bool:
    return any(fields.get(name) is not None for name in _OF_TABLES - {*besides})


def is_corpus(files: CorpusFiles, fields: Mapping[str, Any]) -> bool:
    """For the forms that are not running text."""
    if names_columns(fields, ("text", "goal")) or fields.get("goal") not in (None, "next-step"):
        return False
    is_said = fields.get("unit") == "token" or fields.get("tokenizer") is not None or "separator" in fields
    if files.form == "files":
        return not names_columns(fields, ("goal",)) and _are_documents(
            files, is_said or bool(fields.get("unit") or fields.get("goal"))
        )
    if files.form == "ids":
        return is_said or suffix_of(files.all[0]) == ".bin" or (not names_columns(fields) and _are_ids(files))
    text = TextColumnConfig.among({"text": fields.get("text")}).text
    return files.form == "rows" and (is_said or _holds_documents(files, text, fields.get("goal") is not None))


def holds_ids(files: CorpusFiles, text: str | None) -> bool:
    return files.form == "ids" or (
        files.form == "rows" and (_columns(files.all[0], text) or {}).get("holds_ids", False)
    )


def has_texts(files: CorpusFiles) -> bool:
    with suppress(InputError):
        return files.form == "rows" and _columns(files.all[0], None) is not None
    return False


def refuse_json_lines(file: Path) -> None:
    """Under a text's name, their braces and escapes would be modelled."""
    with _silenced():
        start = TextFile(file).start(1 << 16)
    if _ROW_WITH_TEXT.match(start):
        raise InputError(
            f"{file} holds JSON Lines. To model the documents in it, let its name end in .jsonl. To model the file as "
            "it stands, set task.unit=character and no tokeniser."
        )


def _silenced() -> AbstractContextManager[None]:
    return relayed(lambda message: None, lambda bar: None)


def _are_documents(files: CorpusFiles, is_said: bool) -> bool:
    sample = files.all[:: -(-len(files.all) // _MOST_FILES)]
    if 2 * sum(known_format(file) is not None for file in sample) > len(sample):
        return False
    if is_said:
        return True
    with _silenced():
        prose = sum(is_prose(file, known_names(Choices()).__contains__, True) for file in sample)
    if 2 * prose <= len(sample):
        return False
    if len(classes := files.sorting_folders()) > 1:
        raise InputError(
            f"The texts in {files.path} are sorted into folders ({listed(classes, 6)}), which could be their classes. "
            f"To classify them, put them into a table with the columns text and label. To train a language model on "
            f"them, add {AS_TOKENS}."
        )
    return True


def _are_ids(files: CorpusFiles) -> bool:
    if files.others or has_array_names(files.all):
        return False
    try:
        ids = next(read_ids(files.all[0]), None)
    except InputError:
        return False
    if ids is None or not may_be_tokens(ids):
        return False
    if usual_end(ids) is None or (ids == ids.max()).sum() < 2:
        raise InputError(
            f"{files.path} holds whole numbers up to {ids.max():,}, which could be token ids or a series of counts. "
            f"To train a language model on them, add {AS_TOKENS}. To forecast them as quantities, add "
            "--set task.goal=next-step."
        )
    return True


def _holds_documents(files: CorpusFiles, text: str | None, is_said: bool) -> bool:
    try:
        found = _columns(files.all[0], text)
    except InputError:
        if files.path.is_dir() and not table_suffixes(files.path, Rules()):
            raise
        return False  # reading it as a table says the same
    if found is None or (found["is_labelled"] and not is_said):
        return False
    if found["rivals"] and not is_said:
        column, rivals = found["documents"], found["rivals"]
        target = shlex.quote(f"task.target={rivals[0] if len(rivals) == 1 else 'COLUMN'}")
        raise InputError(
            f"{files.path} could be a corpus, or labelled examples. To train a language model on '{column}', add "
            f"{AS_TOKENS}. To predict {'one of ' * (len(rivals) > 1)}'{listed(rivals)}' from it, add --set {target}."
        )
    return True


def _columns(file: Path, text: str | None) -> dict[str, Any] | None:
    def look() -> dict[str, Any] | None:
        with _silenced():  # whoever reads it says that
            columns = find_columns(open_rows(file, text), text)
        return asdict(columns) if columns else None

    if not file.is_file() or file.stat().st_size < _LARGE:
        return look()
    label = f"own/columns-{fingerprint(repr(text))[:6]}"
    folder = prepare(cache_folder(), label, [file], lambda into: write_json(into / "columns.json", look()))
    return read_json(folder / "columns.json")
