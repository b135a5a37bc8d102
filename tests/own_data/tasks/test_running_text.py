"""A user's running text: every byte is paid for, and none that the model has learnt is scored."""

import itertools
import json
import math
import shlex
import shutil
import textwrap
import unicodedata
from pathlib import Path

import numpy as np
import official_files
import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_files import identity, opened, warned
from support import Lookup, cli, score

import seqarena
from seqarena import InputError
from seqarena.analysis.miscounts import MISCOUNTED
from seqarena.datasets.text import copies, copy_hashes
from seqarena.datasets.text.stored_text import Piece
from seqarena.datasets.text.vocabulary import Vocabulary
from seqarena.runs.folder import open_run
from seqarena.tasks.text.tokenizers import SubwordLexicon, TrainingLexicon

pytestmark = pytest.mark.usefixtures("here")
SMALL = {"task.window": 16, "task.context_probes": 0, "model.width": 4, "model.embedding": 4, "train.validations": 1}
TESTS = {
    "unseen": ("".join(f"Q{n:02}=[Z*{n % 10}];" for n in range(41)), 410),
    "blank lines": ("if so:  \r\n\r\n\tgo on to it \r\n\r\n\n\r\n" * 20, 640),
    "decomposed": (unicodedata.normalize("NFD", "née 한국 ") * 25 + "end.", 629),
}


def prose(count, seed=0):
    """Lines of twelve words, none of which recurs."""
    words = ["".join(letters) for letters in itertools.product("bdglm", "aeio", ["n", "st", "r"])]
    return "".join(" ".join(line) + "\n" for line in np.random.default_rng(seed).choice(words, (count, 12)))


def folder(name="book", **texts):
    Path(name).mkdir(exist_ok=True)
    for stem, text in ({"train": prose(40), "valid": prose(4, 1)} | texts).items():
        Path(name, f"{stem}.txt").write_bytes(text.encode())
    return name


def uniformly(task, name="test"):
    return score(task, Lookup([[1 / task.lexicon.size] * task.lexicon.size]), name, 64)


def scored_text(task, name="test"):
    return task.lexicon.decode(task.stream(name).ids.tolist())


def train(task, model="gru", fields=SMALL):
    return seqarena.run(task, model, preset="quick", steps=1, set=fields)


@pytest.mark.parametrize("case", TESTS)
def test_characters_cost_a_symbol_each_and_unseen_ones_their_bytes_too(case):
    text, size = TESTS[case]
    known, result = set(prose(40)), uniformly(opened(folder(test=text)))
    bits = len(text) * math.log2(len(known) + 1) + 8 * len("".join(c for c in text if c not in known).encode())
    assert (Path("book/test.txt").stat().st_size, result.count) == (size, len(text))
    assert result.metrics["bits_per_byte"] == pytest.approx(bits / size)
    assert result.metrics["bits_per_character"] == pytest.approx(bits / len(text))
    assert result.metrics["nll"] == pytest.approx(bits * math.log(2) / len(text))


@pytest.mark.parametrize("unit", ["character", "word"])
@pytest.mark.parametrize("case", TESTS)
def test_the_targets_share_out_all_of_the_file_s_bytes(case, unit):
    text, size = TESTS[case]
    batches = opened(folder(test=text), unit=unit).eval_batches("test", 4, None)
    assert sum(batch.facts["bytes"].sum() for batch in batches) == size


def test_words_pay_for_their_blanks_and_unknown_ones_for_their_letters():
    task = opened(folder(train="a b\n" * 30, test="a b  né\r\n\nb "), unit="word")
    tokens = 6 * 2  # of a, b, <eos> and <unk>
    # A first value costs its bytes and an end mark, and the second in its context a bit more.
    blanks = [8, 16, 1 + 24, 24, 16, 1]
    bits = tokens + sum(blanks) + 8 * (3 + 1) + 8
    metrics = uniformly(task).metrics
    assert metrics["bits_per_byte"] == pytest.approx(bits / 13)
    assert metrics["perplexity_per_word"] == pytest.approx(2 ** (bits / 6))
    assert (metrics["perplexity"], metrics["unknown_rate"]) == pytest.approx((4, 1 / 6))


class Careless:
    """A tokeniser that folds case, drops tabs, and has one token for all that is not a or a space."""

    size, start, end, prefix, fingerprint = 3, 0, 0, (), ""

    def encode(self, text):
        kept = [(place, letter.lower()) for place, letter in enumerate(text) if letter != "\t"]
        return np.array(["a ".find(letter) % 3 for _, letter in kept]), np.array([place + 1 for place, _ in kept])

    def ids_of(self, texts):
        return [self.encode(text)[0] for text in texts]

    def decode(self, ids):
        return "".join("a ?"[index] for index in ids)


def spelling_of(lexicon, text):
    facts = lexicon.facts_of([Piece(text)])
    assert facts["bytes"].sum() == len(text.encode())
    return tuple(lexicon.ids_of([text])[0]), sum(facts[name].sum() for name in ("escape", "spelling") if name in facts)


@pytest.mark.parametrize(
    "lexicon",
    [
        TrainingLexicon(Vocabulary.from_counts({"a": 1, "\ufffd": 0}, "character", "\n")),
        TrainingLexicon(Vocabulary.from_counts({"a": 1}, "word", "<eos>")),
        SubwordLexicon(Careless(), "character"),
    ],
    ids=["characters", "words", "pretrained"],
)
def test_texts_with_the_same_tokens_share_their_probability(lexicon):
    """Kraft's inequality. A text that its tokeniser gives back keeps it all, which overstates it by a bit at most."""
    shares = {}
    for parts in itertools.product(["a", "A", " ", "\t", "\n", "\r", "<eos>", "<unk>", "\ufffd"], repeat=3):
        text = "a" + "".join(parts)
        ids, nats = spelling_of(lexicon, text)
        shares.setdefault(ids, []).append(math.exp(-nats))
    assert max(map(len, shares.values())) > 1
    assert max(map(sum, shares.values())) < 1.01


def test_a_tokeniser_pays_for_what_it_does_not_give_back_and_for_nothing_else():
    lexicon = SubwordLexicon(Careless(), None)
    assert spelling_of(lexicon, "aa a")[1] == 0
    bits = [8, 1 + 16, math.log2(3), 2, math.log2(5) + 24 + 8]  # as spelt, A, as spelt, A, é and the tab
    assert spelling_of(lexicon, "aA Aé\t")[1] / math.log(2) == pytest.approx(sum(bits))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_a_text_s_bytes_are_those_of_its_utf_8_without_a_mark(encoding):
    text = prose(20).replace("\n", " é\r\n\r\n")
    Path("a.txt").write_bytes(text.encode())
    Path("b.txt").write_bytes(text.encode(encoding))
    task = opened("b.txt")
    assert "".join(scored_text(task, split) for split in ("train", "valid", "test")) == text
    assert identity(task) == identity(opened("a.txt"))


def test_what_is_not_the_file_s_own_text_has_no_bits_per_byte():
    Path("a.fa").write_text("".join(f">{n}\n{line}\n" for n, line in enumerate(prose(20).splitlines())))
    for task in (opened("a.fa"), opened(folder(test=prose(3, 2)), rules=2)):
        assert "bits_per_byte" not in uniformly(task).metrics


@pytest.mark.parametrize("second", ["train2", "train_b"])
def test_a_split_in_several_files_is_read_whole(second):
    task = opened(folder(test=prose(3, 2), **{second: prose(9, 3)}))
    assert scored_text(task, "train") == prose(40) + prose(9, 3)


def test_a_text_of_no_split_is_named():
    with pytest.raises(InputError, match=r"more\.txt"):
        opened(folder(test=prose(3, 2), more=prose(9, 3)))


WRAPPINGS = {
    "as it is": lambda text: text,
    "narrow": lambda text: textwrap.fill(text, 15) + "\n",
    "one line": lambda text: text.replace("\n", " "),
    "indented": lambda text: textwrap.fill(text, 50).replace("\n", " \r\n\t") + "\n",
    "within words": lambda text: "\n".join(text[place : place + 7] for place in range(0, len(text), 7)),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_training_text_is_left_out_of_the_test_however_it_is_wrapped(wrapping):
    copy = WRAPPINGS[wrapping]("".join(prose(40).splitlines(keepends=True)[5:30]))
    before, after = prose(2, 2), prose(2, 3)
    task = opened(folder(test=before + copy + after))
    assert scored_text(task) == before + after
    assert task.size("test/copies=included") == len(before + copy + after)
    assert f"{len(copy):,} of the {len(before + copy + after):,} test characters" in warned(task)
    assert opened("book", copies="keep").size("test") == len(before + copy + after)


@given(st.integers(0, 400), st.integers(40, 200), st.integers(7, 300))
def test_a_copy_without_spaces_is_found_exactly_if_it_is_long_enough(start, length, piece):
    source = "".join(np.random.default_rng(0).choice(list("天地人山川"), 600))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(copy_hashes, "_PIECE", piece)
        found = copies.find_copies(f"ab\nx {source[start : start + length]} y", [["short"], [source[:99], source[99:]]])
    assert list(found.spans) == [(5, 5 + length + 1)] * (length >= 50)


def test_a_test_of_nothing_but_training_text_is_refused_unless_the_text_only_ever_repeats():
    with pytest.raises(InputError, match=r"task\.copies=keep"):
        opened(folder(test=textwrap.fill(prose(10), 15))).size("test")
    task = opened(folder(train=prose(2) * 20, test=prose(2) * 2))
    assert scored_text(task) == prose(2) * 2
    assert "flatters" in warned(task)


@pytest.mark.slow
def test_weights_are_not_scored_on_what_they_learnt_from_another_text():
    run = train(folder(test=prose(3, 2)))["path"]
    fresh, copy = prose(4, 5), textwrap.fill(prose(20), 15)
    for name, test in {"clean": fresh, "mixed": fresh + copy, "copied": copy}.items():
        folder(name, train=prose(9, 6), valid=prose(3, 7), test=test)
    clean, mixed = (seqarena.eval(run, name)["results"] for name in ("clean", "mixed"))
    assert mixed["test"]["metrics"] == pytest.approx(clean["test"]["metrics"])
    assert mixed["test/copies=included"]["count"] == len(fresh + copy)
    with pytest.raises(InputError, match="too little to score"):
        seqarena.eval(run, "copied")
    assert seqarena.eval(run, "copied", set={"task.copies": "keep"})["results"]["test"]["count"] == len(copy)
    folder("all", train=fresh + copy, valid=prose(3, 7), test=prose(3, 8))
    assert seqarena.eval(run, "all", split="train")["results"]["train"]["count"] == len(fresh)
    further = train("mixed", run, {"task.window": 16, "task.context_probes": 0})
    assert [each["results"]["test"]["count"] for each in (further, seqarena.eval(further["path"]))] == [len(fresh)] * 2


@pytest.mark.slow
def test_nor_on_what_they_learnt_from_one_of_our_corpora(tiny_data):
    run = seqarena.run("ptb-char", "gru", preset="quick", steps=1, set=SMALL, data_dir=tiny_data)["path"]
    copy = textwrap.fill(" ".join(official_files.default_lines()["train"][:10]), 15)
    fresh = "".join(np.random.default_rng(0).choice(sorted(set(copy)), 200)) + "a\n"
    scored = seqarena.eval(run, folder(train=fresh[::-1], valid=fresh[::2], test=fresh + copy), data_dir=tiny_data)
    assert scored["results"]["test"]["count"] == len(fresh)


@pytest.mark.slow
def test_saved_predictions_give_the_true_bits_per_byte_or_none():
    run = train(folder(test=TESTS["unseen"][0]))
    seqarena.eval(run["path"], save_predictions="saved.jsonl")
    again = seqarena.score("saved.jsonl", task="book", set={"task.window": 16})["metrics"]
    assert again == pytest.approx(run["results"]["test"]["metrics"], rel=1e-4)
    with pytest.raises(InputError):
        seqarena.score("saved.jsonl", "bits_per_byte")


def verse():
    """What the stored runs were trained on."""
    words = ["red", "green", "blue", "sky", "grass", "rose", "is", "not"]
    lines = (" ".join(words[row * 2654435761 // 8**place % 8] for place in range(6)) for row in range(1, 61))
    text = "".join(line + ("  \r\n\r\n" if row % 3 == 0 else "\r\n") for row, line in enumerate(lines, 1))
    Path("verse.txt").write_bytes(text.encode())
    return text


@pytest.mark.slow
@pytest.mark.parametrize(
    "sample", sorted(Path(__file__).parents[2].glob("samples/format-2-own-text/*")), ids=lambda p: p.name
)
def test_a_run_on_tidied_text_is_scored_again_on_the_file_s_bytes(sample):
    text, path = verse(), shutil.copytree(sample, Path("runs/verse-txt", sample.name))
    stored, again = open_run(path).record, open_run(seqarena.eval(path, "verse.txt")["path"]).record
    test = text[-250:]
    if stored.spec.task.settings["unit"] == "word":
        assert again.result.count == len(test.split()) + test.count("\n")
    else:
        assert again.result.count == len(test)
        bits = again.result.loss * len(test) / math.log(2)
        assert again.result.metrics["bits_per_byte"] == pytest.approx(bits / len(test))
        assert f"{test.count(chr(13))} characters" in again.warnings[0]
    assert again.result.metrics["bits_per_byte"] > stored.result.metrics["bits_per_byte"]
    assert again.spec.task.version != stored.spec.task.version
    assert len(seqarena.report(formats=[])["runs"]) == 2
    assert seqarena.predict(path, "red", task="verse.txt")["probabilities"]


@pytest.mark.slow
def test_a_report_marks_the_scores_of_tidied_text_and_its_command_gives_the_right_ones():
    verse()
    shutil.copytree(Path(__file__).parents[2] / "samples/format-2-own-text", "my runs/verse-txt")
    before = seqarena.report("my runs", formats=["md", "tex"])
    (warning,) = {warning for run in before["runs"] for warning in run["warnings"]}
    assert all(MISCOUNTED in Path(file).read_text().lower() for file in before["files"] if file.endswith(".md"))
    tables = [text for file in before["files"] if "{tabular}" in (text := Path(file).read_text())]
    assert tables
    assert all(MISCOUNTED in table.lower() for table in tables)
    assert cli(*shlex.split(warning.split("`")[1])[1:]).exit_code == 0
    marked = {run["id"]: warning in run["warnings"] for run in seqarena.report("my runs", formats=[])["runs"]}
    assert (len(marked), {key for key in marked if marked[key]}) == (4, {run["id"] for run in before["runs"]})


@pytest.mark.parametrize(("unit", "first"), [("character", "test:4e1909:0"), ("word", "test:c60056:0")])
def test_the_earlier_rules_give_the_ids_that_were_exported_under_them(unit, first):
    verse()
    seqarena.export("verse.txt", "a.jsonl", preset="quick", set={"task.unit": unit, "task.rules": 2})
    assert json.loads(Path("a.jsonl").read_text().splitlines()[0])["id"] == first
