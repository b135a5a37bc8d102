"""Tokenisers, the cache of tokens, and enwik8."""

import json
import math
import os
import subprocess
import sys

import numpy as np
import official_files
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Lookup, score

from seqarena import InputError
from seqarena.core.task import BatchRequest
from seqarena.datasets.store import DataStore
from seqarena.datasets.text import stored_text, subwords, token_cache
from seqarena.datasets.text.stored_text import END, Text
from seqarena.datasets.text.subwords import Bytes, Subwords, learn
from seqarena.datasets.text.tokenizer_files import open_tokenizer
from seqarena.study.open_task import open_task
from seqarena.tasks.base import shuffled_without_memory
from seqarena.tasks.text import spelling
from seqarena.tasks.text.tokenizers import SubwordLexicon
from seqarena.tasks.text.windows import Documents, Windows

PROSE = "\n".join(official_files.sentences(3000, 0)).encode()
ODD_TEXT = "as'1.é語   \n\n\r\t\x1c\x85\xa0\u200b"
BYTES = Bytes()
STORED = Subwords(BYTES.document, 256)


def stored(cache, content, name="a"):
    return Text.whole(cache, official_files.write(cache / "prepared" / name / "text.bin", content))


def enwik8(data_dir, **fields):
    return open_task("enwik8", "quick", [{f"task.{key}": value for key, value in fields.items()}], data_dir)[1]


@given(st.lists(st.text("ab é語\n\r", max_size=40), min_size=1, max_size=4), st.integers(1, 50))
def test_pieces_give_the_text_back_whatever_the_blocks(tmp_path_factory, documents, size):
    text = stored(tmp_path_factory.mktemp("cache"), content := END.join(each.encode() for each in documents))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stored_text, "_SHORTEST_PIECE", 5)
        patch.setattr(stored_text, "_LONGEST_PIECE", 10)
        pieces, at_once = ([piece for block in text.blocks(each) for piece in block] for each in (size, 999))
    assert b"".join(piece.text.encode() + END * piece.closes for piece in pieces) == content
    assert pieces == at_once


def test_the_cache_holds_what_the_tokeniser_makes_of_the_whole_text(tmp_path):
    tokenizer = learn(text := stored(tmp_path, PROSE), 300)
    plain = tokenizers.Tokenizer.from_str(tokenizer.document).encode(PROSE.decode()).ids
    tokens = token_cache.tokenised(text, "key", tokenizer.ids_of, tokenizer.size, tokenizer.end)
    assert (len(next(text.blocks())) > 3, tokenizer.size) == (True, 300)
    assert (tokens.ids.tolist(), tokens.counts.tolist()) == (plain, np.bincount(plain, minlength=300).tolist())


def test_tokenising_goes_on_where_it_was_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(token_cache, "_BLOCK_BYTES", 1000)
    text, read = stored(tmp_path, PROSE.replace(b"\n", END) + END), []

    def encode(texts):
        read.append(sum(map(len, texts)))
        if len(read) == 4:
            with next(tmp_path.rglob("ids.bin")).open("ab") as file:
                file.write(b"half a block")
            raise KeyboardInterrupt
        return BYTES.ids_of(texts)

    with pytest.raises(KeyboardInterrupt):
        token_cache.tokenised(text, "key", encode, 257, 256)
    tokens = token_cache.tokenised(text, "key", encode, 257, 256)
    expected = np.array([256 if byte == 10 else byte for byte in PROSE + b"\n"])
    assert tokens.ids.tolist() == expected.tolist()
    assert tokens.documents.tolist() == (np.flatnonzero(expected == 256) + 1).tolist()
    assert sum(read) - read[3] == text.about.characters


@pytest.mark.slow
def test_the_learnt_tokeniser_does_not_depend_on_the_threads(tmp_path):
    code = (
        "import sys, pathlib; from seqarena.datasets.text.subwords import Text, learn\n"
        "print(learn(Text.whole(*map(pathlib.Path, sys.argv[1:])), 600).fingerprint)"
    )
    words = np.random.default_rng(0).choice(list(b"abcdef "), 60_000).astype(np.uint8).tobytes()  # many ties
    for threads in "15":
        command = [sys.executable, "-c", code, tmp_path, stored(tmp_path, words, threads).file]
        printed = subprocess.check_output(command, env=os.environ | {"RAYON_NUM_THREADS": threads}, text=True)
        assert printed.strip() == learn(stored(tmp_path, words), 600).fingerprint


@given(st.text())
def test_bytes_are_what_their_stored_tokeniser_gives(text):
    ids = STORED.backend.encode(text + "<|endoftext|>").ids
    assert ids == BYTES.encode(text + "<|endoftext|>")[0].tolist() == list(text.encode() + b"<|endoftext|>")


@pytest.fixture(scope="module")
def merging(tmp_path_factory):
    """It has tokens for all that GPT-2's rule lets stand together."""
    text = "".join(np.random.default_rng(0).choice(list(ODD_TEXT), 20_000)).encode()
    return learn(stored(tmp_path_factory.mktemp("cache"), text), 900)


@settings(max_examples=150)
@given(st.text(ODD_TEXT, max_size=30))
def test_words_that_are_tokenised_once_give_the_library_s_tokens_and_offsets(merging, text):
    plain = tokenizers.Tokenizer.from_str(merging.document).encode(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subwords, "_WORTH_CACHING", 0)
        assert [each.tolist() for each in merging.encode(text)] == [plain.ids, [end for _, end in plain.offsets]]
    assert [each.tolist() for each in merging.ids_of([text, "", text])] == [plain.ids, [], plain.ids]


def saved_tokeniser(folder, **parts):
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    for name, part in parts.items():
        setattr(backend, name, part)
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=90, show_progress=False)
    backend.train_from_iterator(PROSE[:5000].decode().splitlines(keepends=True), trainer)
    backend.save(str(folder / "tokenizer.json"))
    return backend, SubwordLexicon(open_tokenizer(str(folder)), None)


LLAMA = [tokenizers.normalizers.Prepend("▁"), tokenizers.normalizers.Replace(" ", "▁")]


@pytest.mark.parametrize("blank", [b" ", b"\n"])
@pytest.mark.parametrize("kind", ["Llama 2", "Metaspace", "ByteLevel"])
def test_a_tokeniser_that_puts_a_space_first_does_so_once_a_document(tmp_path, monkeypatch, kind, blank):
    """Its file has no decoder, as is common with one's own."""
    monkeypatch.setattr(stored_text, "_SHORTEST_PIECE", 20)
    monkeypatch.setattr(stored_text, "_LONGEST_PIECE", 60)
    rules = {"ByteLevel": tokenizers.pre_tokenizers.ByteLevel()}
    parts = {"pre_tokenizer": rules.get(kind, tokenizers.pre_tokenizers.Metaspace())}
    plain, lexicon = saved_tokeniser(tmp_path, **parts)
    if kind == "Llama 2":
        plain.normalizer, plain.pre_tokenizer = tokenizers.normalizers.Sequence(LLAMA), None
        plain.save(str(tmp_path / "tokenizer.json"))
        lexicon = SubwordLexicon(open_tokenizer(str(tmp_path)), None)
    documents = [blank.join(PROSE.split()[start : start + 60]) for start in (0, 60)]
    stream = lexicon.stream_of(stored(tmp_path, END.join([*documents, b""])), None)
    assert stream.ids.tolist() == [
        each for text in documents for each in (*plain.encode(text.decode()).ids, lexicon.end)
    ]
    facts = stream.facts(np.arange(len(stream.ids)))
    assert (facts["bytes"].sum(), facts["spelling"].sum()) == (sum(map(len, documents)), 0)


def test_a_space_between_the_parts_of_a_word_is_taken_back_without_spelling_them():
    """Each of the two marks takes a byte when it is new."""
    text = spelling.Encoded("abb", np.array([0, 1, 1]), np.array([1, 2, 3]))
    (nats,) = spelling.of_corrections([text], lambda ids: "".join(f" {'ab'[each]}" for each in ids))
    assert (nats / math.log(2)).tolist() == pytest.approx([8, 1 + 8, math.log2(3), 0])


def test_what_a_tokeniser_loses_is_said_and_what_it_cannot_read_is_refused(tmp_path):
    official_files.write_enwik8(tmp_path)
    saved_tokeniser(tmp_path, pre_tokenizer=tokenizers.pre_tokenizers.Whitespace())
    assert "does not give the test split back" in enwik8(tmp_path, tokenizer=str(tmp_path)).warnings("test")[0]
    tokenizers.Tokenizer(tokenizers.models.WordLevel({"A": 0}, "?")).save(str(tmp_path / "tokenizer.json"))
    with pytest.raises(InputError, match="cannot read this text"):
        enwik8(tmp_path, tokenizer=str(tmp_path)).size("test")


@pytest.mark.parametrize("option", [{"ignore_merges": True}, {"byte_fallback": True}, {"unk_token": "a"}])
def test_a_tokeniser_with_other_options_has_other_tokens_in_the_cache(option):
    document = json.loads(BYTES.document)
    assert Subwords(json.dumps(document | {"model": document["model"] | option}), 256).fingerprint != BYTES.fingerprint


def test_a_tokeniser_s_file_names_its_end_or_gets_one(tmp_path):
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "?": 1}, "?"))
    backend.add_special_tokens(["<stop>"])
    backend.enable_truncation(1)
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    backend.save(str(tmp_path / "tokenizer.json"))
    plain = open_tokenizer(str(tmp_path))
    assert (plain.end, plain.size, plain.ids_of(["a b a"])[0].tolist()) == (3, 4, [0, 1, 0])
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<stop>"}))
    assert open_tokenizer(str(tmp_path / "tokenizer.json")).end == 2


@pytest.mark.parametrize(
    ("name", "message"),
    [("bpe:9", "from 257"), ("bpe", "as in bpe:2048"), ("gpt2", "takes bytes"), (__file__, "is no")],
)
def test_a_wrong_tokeniser_is_named(tiny_data, name, message):
    with pytest.raises(InputError, match=message):
        enwik8(tiny_data, tokenizer=name).size("test")


@pytest.mark.parametrize("tokenizer", ["bytes", "bpe:300"])
def test_enwik8_is_split_by_bytes_and_scored_on_them(tmp_path, tokenizer):
    text, task = official_files.write_enwik8(tmp_path), enwik8(tmp_path, tokenizer=tokenizer)
    parts = [task.lexicon.decode(task.stream(split).ids.tolist()) for split in official_files.SPLITS]
    sizes, count = [len(part.encode()) for part in parts], task.lexicon.size
    assert "".join(parts) == text
    assert sizes == pytest.approx([len(text.encode()) * share for share in (0.9, 0.05, 0.05)], abs=3)
    result = score(task, Lookup([[1 / count] * count]))
    assert result.metrics["bits_per_byte"] == pytest.approx(result.count * math.log2(count) / sizes[2])


def test_subwords_are_learnt_from_the_training_split_alone(tmp_path):
    official_files.write(tmp_path / "enwik8" / "enwik8", PROSE[:9000] + b" zyzzyva" * 125)
    assert not any("zyz" in token for token in enwik8(tmp_path).lexicon.tokenizer.backend.get_vocab())


@pytest.mark.slow
def test_the_real_enwik8(real_data):
    if not DataStore(real_data).locate_here("enwik8", "test"):
        pytest.skip("enwik8 is not there")
    text = official_files.load_text(DataStore(real_data), "enwik8", "test")
    assert (text.provenance.origin, len(text.text.encode())) == ("official", 5_000_000)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.integers(1, 9), st.integers(1, 9), st.integers(1, 4))
def test_each_document_is_cut_as_if_it_stood_alone(sizes, window, stride, rows):
    ends, stride = np.cumsum(sizes), min(stride, window)
    documents = Documents.within(ends, [(0, ends[-1])])

    def listed(cuts, shift=0):
        return sorted(
            (places[0] + shift, (places[scored] + shift).tolist())
            for cut in cuts
            for places, scored in zip(cut.places, cut.scored, strict=True)
        )

    alone = [Windows(size, window, stride) for size in sizes]
    expected = [
        row for w, end in zip(alone, ends, strict=True) for row in listed([w.cut(np.arange(len(w)))], end - w.targets)
    ]
    assert listed(documents.in_windows(window, stride, rows)) == expected
    lanes = list(documents.in_lanes(rows, stride))
    assert sorted(place for cut in lanes for place in cut.places[cut.scored]) == list(range(ends[-1]))
    assert sorted(place for cut in lanes for place in cut.places[~cut.continues, 0]) == (ends - sizes).tolist()


@pytest.mark.parametrize("size", [1, 7, 1000, 4097])
def test_the_order_that_needs_no_memory_visits_each_window_once_an_epoch(size):
    first, second, other = (shuffled_without_memory(BatchRequest(*at, size), size) for at in ((0, 0), (0, 1), (1, 0)))
    assert sorted(first) == sorted(second) == list(range(size))
    if size >= 1000:
        pairs = np.corrcoef([first, second, other, np.arange(size), np.roll(first, 1)])[0, 1:]
        assert np.abs(pairs).max() < 0.1
