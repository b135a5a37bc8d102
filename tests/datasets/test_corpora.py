import gzip
import json
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import official_files as files
import pytest
from official_files import load_text, load_tokens, parquet_bytes, spaced, tar_bytes, write

from seqarena.datasets.store import DataStore
from seqarena.datasets.text import corpus_files, token_cache
from seqarena.datasets.text.corpora import load_vocabulary
from seqarena.datasets.text.vocabulary import Vocabulary
from seqarena.papers.tcn.readers import lambada, text8
from seqarena.utils.errors import InputError


def decoded(data_dir, name, split):
    store = DataStore(data_dir)
    vocabulary = load_vocabulary(store, name)
    return [vocabulary.tokens[number] for number in load_tokens(store, name, split, vocabulary).ids]


def words_of(lines):
    return [word for line in lines for word in [*line.split(), "<eos>"]]


def test_a_worked_example(tmp_path):
    files.write_ptb(tmp_path, {"train": ["b a b", "c b"], "test": ["a new b <unk>"]})
    store = DataStore(tmp_path)
    vocabulary = load_vocabulary(store, "ptb-word")
    assert vocabulary.tokens == ("b", "<eos>", "a", "c", "<unk>")
    assert vocabulary.counts.tolist() == [3, 2, 1, 1, 0]
    assert (vocabulary.start, vocabulary.unknown, vocabulary.unit, len(vocabulary)) == (1, 4, "word", 5)
    tokens = load_tokens(store, "ptb-word", "test", vocabulary)
    assert isinstance(tokens.ids.base, np.memmap)
    assert (tokens.ids.tolist(), tokens.replaced) == ([2, 4, 0, 4, 1], 1)
    assert (tokens.provenance.origin, tokens.provenance.note) == ("subset", "5 tokens; officially 82,430")
    text = load_text(store, "ptb-word", "test")
    assert (text.text, text.provenance) == (" a new b <unk> \n", tokens.provenance)


def test_a_vocabulary_survives_json_and_refuses_other_formats():
    vocabulary = Vocabulary.from_counts({"é": 2, "a": 2, "\n": 1}, "character", "\n")
    document = json.loads(json.dumps(vocabulary.to_json()))
    again = Vocabulary.from_json(document)
    assert again.fingerprint == vocabulary.fingerprint
    assert (again.start, again.unknown, again.encode("éa\n").tolist()) == (2, None, [1, 0, 2])
    with pytest.raises(InputError, match="'z' is not in the training text"):
        again.encode("az")
    with pytest.raises(InputError, match="format 99"):
        Vocabulary.from_json({**document, "format": 99})
    with pytest.raises(InputError, match="damaged"):
        Vocabulary.from_json({**document, "counts": [1]})


def test_ids_are_the_same_in_every_process(tmp_path):
    files.write_lambada(tmp_path, word_list=None)
    script = (
        "import sys; from seqarena.datasets.text.corpora import *;"
        "print(load_vocabulary(DataStore(sys.argv[1]), 'lambada').fingerprint)"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "1", "SEQARENA_CACHE": str(tmp_path / "another")}
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], env=environment, text=True)
    assert printed.strip() == load_vocabulary(DataStore(tmp_path), "lambada").fingerprint


@pytest.mark.parametrize("characters", [True, False])
def test_ptb_characters_come_from_either_file(tmp_path, characters):
    lines = files.write_ptb(tmp_path, characters=characters)
    if characters:
        (tmp_path / "ptb/ptb.test.txt").unlink()
    assert decoded(tmp_path, "ptb-char", "test") == list("\n".join(lines["test"]) + "\n")
    vocabulary = load_vocabulary(DataStore(tmp_path), "ptb-char")
    assert vocabulary.tokens[vocabulary.start] == "\n"


@pytest.mark.parametrize("packed", [False, True])
def test_wikitext_gives_blank_lines_an_eos_across_blocks(tmp_path, monkeypatch, packed):
    monkeypatch.setattr(corpus_files, "BLOCK_BYTES", 100)
    monkeypatch.setattr(token_cache, "BLOCK_BYTES", 10)
    lines = files.write_wikitext(tmp_path, packed=packed)
    for split in lines:
        assert decoded(tmp_path, "wikitext-103", split) == words_of(lines[split])
        assert load_text(DataStore(tmp_path), "wikitext-103", split).text == spaced(lines[split])
    vocabulary = load_vocabulary(DataStore(tmp_path), "wikitext-103")
    assert dict(zip(vocabulary.tokens, vocabulary.counts, strict=True)) == Counter(words_of(lines["train"]))


def test_ids_beyond_16_bits(tmp_path):
    lines = files.write_wikitext(tmp_path, {"train": [" ".join(f"w{number}" for number in range(70_000))]})
    assert decoded(tmp_path, "wikitext-103", "train") == words_of(lines["train"])


def test_wikitext_from_parquet_shards(tmp_path):
    lines = files.write_wikitext(tmp_path / "official")["train"]
    rows = [f" {line} \n" if line else "" for line in lines]
    for shard, part in enumerate((rows[:50], rows[50:])):
        write(tmp_path / f"hub/wikitext-103-v1/train-0000{shard}-of-00002.parquet", parquet_bytes(text=part))
    official, hub = (load_text(DataStore(tmp_path / place), "wikitext-103", "train") for place in ("official", "hub"))
    assert hub == official


@pytest.mark.parametrize(
    ("columns", "kept", "cause"),
    [({"line": ["a"]}, None, "no column 'text'"), ({"text": [None]}, None, "not text"), ({"text": ["a"]}, -9, "")],
)
def test_a_wrong_parquet_file_is_named(tmp_path, columns, kept, cause):
    write(tmp_path / "wikitext-103/test-00000-of-00001.parquet", parquet_bytes(**columns)[:kept])
    with pytest.raises(InputError, match=f"Cannot read .*00001.parquet: .*{cause}"):
        load_text(DataStore(tmp_path), "wikitext-103", "test")


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "no final newline": lambda text: text.removesuffix("\n").encode(),
    "trimmed": lambda text: "\n".join(line.strip() for line in text.split("\n")).encode(),
    "gzipped": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(
    ("name", "file"),
    [("ptb-word", "ptb.test.txt"), ("ptb-char", "ptb.char.test.txt"), ("wikitext-103", "wiki.test.tokens")],
)
def test_text_as_editors_save_it(tmp_path, name, file, save):
    files.write_ptb(tmp_path / "official")
    files.write_wikitext(tmp_path / "official")
    (original,) = (tmp_path / "official").rglob(file)
    write(tmp_path / "saved" / file, save(original.read_bytes().decode()))
    official, saved = (load_text(DataStore(tmp_path / place), name, "test") for place in ("official", "saved"))
    assert saved == official


@pytest.mark.parametrize(
    ("name", "file", "content", "cause"),
    [
        ("ptb-word", "ptb.test.txt", b"", "no test text"),
        ("ptb-word", "ptb.test.txt", "café".encode("cp1252"), "not UTF-8"),
        ("ptb-char", "ptb.char.test.txt", "a _ b\nwhole words\n", "line 2"),
        ("wikitext-103", "wiki.test.tokens", "a b".encode("utf-16-le"), "not UTF-8"),
        ("text8", "text8", "plain <html>", "character 7 is '<'"),
    ],
)
def test_what_is_not_the_corpus_is_named(tmp_path, name, file, content, cause):
    write(tmp_path / file, content)
    with pytest.raises(InputError, match=f"{file}: .*{cause}"):
        load_text(DataStore(tmp_path), name, "test")


def test_another_corpus_lends_its_vocabulary_without_the_training_split(tmp_path):
    files.write_ptb(tmp_path)
    files.write_wikitext(tmp_path, {"test": ["the zebra", "zebra"]})
    store = DataStore(tmp_path)
    tokens = load_tokens(store, "wikitext-103", "test", vocabulary := load_vocabulary(store, "ptb-word"))
    assert [vocabulary.tokens[number] for number in tokens.ids] == ["the", "<unk>", "<eos>", "<unk>", "<eos>"]
    assert tokens.replaced == 2
    other = load_tokens(store, "wikitext-103", "test", Vocabulary.from_counts({"zebra": 1}, "word", "<eos>"))
    assert (other.ids.tolist(), other.replaced, other.provenance) == ([2, 0, 1, 0, 1], 1, tokens.provenance)
    with pytest.raises(InputError, match=r"wiki\.train\.tokens"):
        load_vocabulary(store, "wikitext-103")
    with pytest.raises(InputError, match="by word, but the model reads by character"):
        load_tokens(store, "wikitext-103", "test", load_vocabulary(store, "ptb-char"))


@pytest.mark.parametrize("packed", [False, True])
def test_text8_splits_are_contiguous(tmp_path, monkeypatch, packed):
    monkeypatch.setattr(text8, "BLOCK_BYTES", 333)
    texts = files.write_text8(tmp_path, length=2000, packed=packed)
    assert [len(text) for text in texts.values()] == [1800, 100, 100]
    for split, text in texts.items():
        assert "".join(decoded(tmp_path, "text8", split)) == text


def test_text8_has_27_symbols_however_short(tmp_path):
    write(tmp_path / "text8", "ab " * 6 + "cz\n \n")
    vocabulary = load_vocabulary(DataStore(tmp_path), "text8")
    assert (len(vocabulary), vocabulary.tokens[vocabulary.start]) == (27, " ")
    assert decoded(tmp_path, "text8", "test") == ["z"]


def test_text8_from_parquet(tmp_path):
    write(tmp_path / "text8/data/validation-00000-of-00001-0123abcd.parquet", parquet_bytes(text=["one row"]))
    assert load_text(DataStore(tmp_path), "text8", "valid").text == "one row"


@pytest.mark.parametrize("packed", [False, True])
def test_lambada_novels_in_name_order_with_the_released_words(tmp_path, packed):
    lines = files.write_lambada(tmp_path, packed, word_list=["cat", "the", "unseen"])
    expected = [word if word in ("cat", "the", "<eos>") else "<unk>" for word in words_of(lines["train"])]
    assert decoded(tmp_path, "lambada", "train") == expected
    vocabulary = load_vocabulary(DataStore(tmp_path), "lambada")
    assert dict(zip(vocabulary.tokens, vocabulary.counts, strict=True)) == {**Counter(expected), "unseen": 0}
    assert load_text(DataStore(tmp_path), "lambada", "train").provenance.note == "3 novels; officially 2,662"


def test_lambada_without_its_word_list_keeps_the_most_frequent(tmp_path, monkeypatch):
    monkeypatch.setattr(lambada, "WORDS", 2)
    novels = {"train-novels/Humor/a.txt": "c b a\nc d\n", "train-novels/Humor/._a.txt": b"\0\5\26\7"}
    write(tmp_path / "train-novels.tar", tar_bytes(novels))
    assert decoded(tmp_path, "lambada", "train") == ["c", "<unk>", "a", "<eos>", "c", "<unk>", "<eos>"]


def test_lambada_novels_from_parquet(tmp_path):
    for shard, novel in enumerate(("a b\nc", "d")):
        content = parquet_bytes(text=[novel], domain=["Humor"])
        write(tmp_path / f"lambada/plain_text/train-0000{shard}-of-00002.parquet", content)
    assert load_text(DataStore(tmp_path), "lambada", "train").text == " a b \n c \n d \n"
    with pytest.raises(InputError, match="Choose from: train"):
        load_text(DataStore(tmp_path), "lambada", "test")
