"""The real files, against counts and values measured without seqarena."""

import hashlib
import json
import shutil

import numpy as np
import pytest
from official_files import load_text, load_tokens

from seqarena.datasets.catalog import CATALOGUE
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.corpora import load_vocabulary
from seqarena.papers.tcn.readers.lambada import load_passages
from seqarena.papers.tcn.readers.mnist import load_mnist
from seqarena.papers.tcn.tasks.music import load_jsb, load_nottingham


def needs(real_data, *files):
    for file in files:
        if not (real_data / file).is_file():
            pytest.skip(f"SEQARENA_DATA has no {file}")
    return DataStore(real_data)


def test_mnist(real_data):
    store = needs(real_data, "mnist/train-images-idx3-ubyte.gz", "mnist/t10k-images-idx3-ubyte.gz")
    train, test = load_mnist(store, "train"), load_mnist(store, "test")
    assert train.pixels.mean() / 255 == pytest.approx(0.1307, abs=1e-4)
    assert (train.labels[:5].tolist(), test.labels[:5].tolist()) == ([5, 0, 4, 1, 9], [7, 2, 1, 0, 4])
    assert train.provenance.origin == test.provenance.origin == "official"


@pytest.mark.parametrize(
    ("name", "file", "pieces"),
    [
        ("jsb", "jsb_chorales/JSB_Chorales.mat", [229, 76, 77]),
        ("jsb", "jsb_chorales/jsb-chorales-quarter.json", [229, 76, 77]),
        ("nottingham", "nottingham/Nottingham.mat", [694, 173, 170]),
    ],
)
def test_music(real_data, tmp_path, name, file, pieces):
    needs(real_data, file)
    shutil.copy(real_data / file, tmp_path)
    splits = [
        {"jsb": load_jsb, "nottingham": load_nottingham}[name](DataStore(tmp_path), split)
        for split in ("train", "valid", "test")
    ]
    assert [(len(split.pieces), split.provenance.origin) for split in splits] == [
        (count, "official") for count in pieces
    ]


def test_ptb_words_give_the_unigram_perplexity(real_data):
    store = needs(real_data, "ptb/ptb.train.txt", "ptb/ptb.test.txt")
    vocabulary = load_vocabulary(store, "ptb-word")
    test = load_tokens(store, "ptb-word", "test", vocabulary)
    assert (len(vocabulary), vocabulary.counts.sum(), len(test.ids), test.replaced) == (10_000, 929_589, 82_430, 0)
    assert np.exp(-np.log(vocabulary.counts[test.ids] / 929_589).mean()) == pytest.approx(639.30, abs=0.005)


@pytest.mark.parametrize(("split", "length"), [("train", 5_017_482), ("valid", 393_042), ("test", 442_423)])
def test_ptb_characters_are_the_same_from_the_word_files(real_data, tmp_path, split, length):
    store = needs(real_data, f"ptb/ptb.char.{split}.txt", f"ptb/ptb.{split}.txt")
    shutil.copy(real_data / f"ptb/ptb.{split}.txt", tmp_path)
    text = load_text(store, "ptb-char", split)
    assert (len(text.text), text.provenance.origin) == (length, "official")
    assert text.provenance == load_text(DataStore(tmp_path), "ptb-char", split).provenance


@pytest.mark.parametrize(
    ("name", "split", "file"),
    [("ptb-word", split, f"ptb/ptb.{split}.txt") for split in ("train", "valid", "test")]
    + [("wikitext-103", split, f"wikitext-103/wiki.{split}.tokens") for split in ("valid", "test")],
)
def test_text_is_the_official_file(real_data, name, split, file):
    text = load_text(needs(real_data, file), name, split)
    assert text.text.encode() == (real_data / file).read_bytes()
    assert text.provenance.origin == "official"


def test_wikitext_2_does_not_pass_for_wikitext_103(real_data):
    needs(real_data, "wikitext-2/wiki.test.tokens")
    assert load_text(DataStore(real_data / "wikitext-2"), "wikitext-103", "test").provenance.origin == "modified"


def test_lambada(real_data):
    store = needs(real_data, "lambada/lambada_test.jsonl", "lambada/lambada_test_plain_text.txt")
    openai = load_passages(store, "lambada-openai", "test")
    with (real_data / "lambada/lambada_test.jsonl").open(encoding="utf-8") as file:
        assert openai.texts == [json.loads(line)["text"] for line in file]
    valid, test = (load_passages(store, "lambada", split) for split in ("valid", "test"))
    assert [sum(len(text.split()) for text in split.texts) for split in (valid, test)] == [360_944, 379_883]
    assert {split.provenance.origin for split in (openai, valid, test)} == {"official"}


def test_the_catalogue_agrees_with_the_published_files_at_hand(real_data):
    at_hand = [
        (download, path.read_bytes())
        for data_set in CATALOGUE.values()
        for download in data_set.downloads
        if download.checksum and (path := real_data / data_set.folder / download.file).is_file() and download.size
        if download.size < 20e6
    ]
    if not at_hand:
        pytest.skip("SEQARENA_DATA has none of the published files")
    for download, content in at_hand:
        assert len(content) == download.size
        assert download.checksum in (hashlib.md5(content).hexdigest(), hashlib.sha256(content).hexdigest())
