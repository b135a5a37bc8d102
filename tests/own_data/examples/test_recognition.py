"""What a user's file is taken for: rightly, or with a question."""

import json
from pathlib import Path

import numpy as np
import pytest
from own_files import days, identity, noise, opened, sentences, warned, write
from support import cli

import seqarena
from seqarena import InputError
from seqarena.core.task import BatchRequest, Resources
from seqarena.tasks.text.language_modelling import LanguageModelling
from seqarena.tasks.text.wordpiece import WordPieces

pytestmark = pytest.mark.usefixtures("here")
WALK = 50 + noise(240).cumsum().round(3)
QUARTERS = [f"{2000 + n // 4} Q{1 + n % 4}" for n in range(60)]
BASES = ["".join(row) for row in np.random.default_rng(0).choice(list("ACGT"), (40, 150))]


def saved(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding)
    return name


@pytest.mark.parametrize("key", ["unique_id", "place"])
@pytest.mark.parametrize("names", [("up", "down"), ("the upper dam", "the lower dam")])
def test_a_few_names_beside_a_time_are_the_keys_of_series(key, names):
    task = opened(write("a.csv", **{key: np.repeat(names, 120)}, ds=np.tile(days(120), 2), y=WALK))
    assert (task.data.lengths.tolist(), task.data.ahead) == ([120, 120], True)
    (batch,) = task.eval_batches("test", 100, None)
    changes = np.diff(WALK.reshape(2, 120))[:, -18:]
    assert sorted((batch.facts["given"] - batch.facts["offset"]).ravel()) == pytest.approx(sorted(changes.ravel()))


def test_two_columns_make_a_key_and_a_time_is_known_by_what_it_holds():
    columns = {
        "Period": np.tile(QUARTERS, 4),
        "Town": np.repeat(["Ely", "Rye"], 120),
        "Coast": np.repeat(["no", "yes"], 120),
        "Item": np.tile(np.repeat(["jam", "oil"], 60), 2),
        "Sky": np.where(noise(240) > 0, "sun", "rain"),
        "Sold": WALK,
    }
    task = opened(write("a.csv", **{name: cells[::-1] for name, cells in columns.items()}))
    assert task.data.lengths.tolist() == [60] * 4
    assert task.data.values.ravel().tolist() == WALK.tolist()
    assert identity(opened("a.csv", sequence="Town,Item")) == identity(task)


def test_names_are_keys_if_their_periods_lie_apart_but_not_if_they_are_the_seasons_of_one_series():
    names = np.repeat(["wet", "dry"], 120)
    assert opened(write("a.csv", date=days(240), part=names, load=WALK)).data.lengths.tolist() == [240]
    apart = np.r_[days(120), days(120) + 500]
    assert opened(write("b.csv", date=apart, part=names, load=WALK)).data.lengths.tolist() == [120, 120]


@pytest.mark.parametrize("names", [np.repeat(["Ely", "Rye"], 120), ["Ely", "Rye"] * 120], ids=["blocks", "turns"])
def test_names_without_a_time_are_asked_about(names):
    write("a.csv", town=names, load=WALK)
    with pytest.raises(InputError, match=r"task.sequence=town, or .* task.sequence=single"):
        opened("a.csv")
    assert [len(opened("a.csv", sequence=answer).data.lengths) for answer in ("town", "single")] == [2, 1]


def test_every_series_of_a_staggered_panel_is_tested_and_a_stray_one_is_named():
    dates = np.concatenate([days(60) + 45 * number for number in range(4)])
    task = opened(write("a.csv", unique_id=np.repeat(list("abcd"), 60), ds=dates, y=WALK), sequence="unique_id")
    assert (
        task.data.targets[task.data.splits.members("test"), 0].tolist() == WALK.reshape(4, 60)[:, 51:].ravel().tolist()
    )
    dates = np.r_[days(20) - 10, np.tile(days(20), 11)]
    task = opened(write("b.csv", unique_id=np.repeat(list("abcdefghijkl"), 20), ds=dates, y=WALK))
    assert warned(task).endswith("and none of a")


@pytest.mark.parametrize("marker", [-9999, 999.9, -1.5e30, 0])
def test_a_mark_of_missing_values_is_named_until_the_user_says_that_it_is_real(marker):
    values = np.where(np.isin(np.arange(240), [30, 170]), marker, 300 + noise(240))
    write("a.csv", date=days(240), heat=values)
    with pytest.raises(InputError, match=r"line 32, line 172: 'heat' holds .*task.extremes=real"):
        opened("a.csv")
    assert opened("a.csv", extremes="real").data.values[30, 0] == marker


@pytest.mark.parametrize("horizon", [1, 3])
def test_values_that_are_said_to_be_missing_are_filled_from_the_past_and_neither_learnt_nor_scored(horizon):
    gaps = [30, 31, 220]
    write("a.csv", date=days(240), load=np.where(np.isin(np.arange(240), gaps), -9999, WALK))
    task = opened("a.csv", extremes="missing", horizon=horizon, window=8)
    assert task.data.values[gaps, 0].tolist() == WALK[[29, 29, 219]].tolist()
    assert task.baseline == "repeat the last value"
    (batch,) = task.eval_batches("test", 100, None)
    assert batch.facts["given"].ravel().tolist() == np.delete(WALK, 220)[204:].tolist()
    (batch,) = task.train_batches(BatchRequest(seed=0, step=0, size=task.size("train")))
    learnt = batch.facts["given"].ravel().tolist()
    assert 0 < learnt.count(WALK[29]) <= learnt.count(WALK[50])
    assert "3 missing targets" in warned(task)


def test_a_missing_value_that_opens_a_series_is_not_filled_from_another():
    write("a.csv", series_id=np.repeat(["a", "b"], 120), load=np.r_[WALK[:120], -9999, WALK[121:]])
    assert np.isnan(opened("a.csv", extremes="missing").data.values[120, 0])


def test_marks_are_found_among_targets_and_ordinary_extremes_pass():
    with pytest.raises(InputError, match="line 5: 'score' holds -999"):
        opened(write("a.csv", text=sentences(40), score=np.r_[noise(3), -999, noise(36)]))
    for values in (np.arange(100) + 0.0, np.r_[noise(99), 500], np.exp(3 * noise(200)), np.r_[[0] * 80, WALK[:20]]):
        assert opened(write("b.csv", value=values)).size("test")


@pytest.mark.parametrize(
    ("name", "text", "format_"),
    [
        ("a.fq", "".join(f"@read\n{bases}\n+\n{'I' * 150}\n" for bases in BASES), "FASTQ"),
        ("a.txt", "we O\nsaw O\nEly B-loc\n\n" * 20, "CoNLL"),
        ("a.txt", "1 1:0.5 4:2\n" * 30, "LIBSVM"),
        ("a.txt", "__label__good a fine film\n" * 30, "fastText"),
        ("a.docx", "PK\x03\x04\0\0", "Word"),
    ],
    ids=lambda value: value[:12],
)
def test_a_known_format_is_refused_by_name(name, text, format_):
    for path in (saved(name, text), Path(saved(f"folder/train_{name}", text.replace("\n", "\r\n"))).parent):
        with pytest.raises(InputError, match=f"is an? {format_}.*does not read"):
            opened(path)


def test_a_format_is_named_to_score_and_to_masked_lm_and_text_is_read_if_the_user_insists():
    saved("a.fa", "".join(f">read\n{bases}\n" for bases in BASES))
    with pytest.raises(InputError, match="is a FASTA file"):
        seqarena.score("a.fa", "mse")
    with pytest.raises(InputError, match="is a FASTA file"):
        opened("masked-lm", corpus="a.fa").size("test")
    assert isinstance(opened("a.fa", unit="character"), LanguageModelling)


@pytest.mark.parametrize(
    ("lines", "is_text"),
    [
        ([f"{a},{b},{'setosa' if a > 0 else 'virginica'}" for a, b in noise(40, 2)], False),
        ([f"{text};{('joy', 'fear')[n % 2]}" for n, text in enumerate(sentences(40))], False),
        ([json.dumps({"text": text, "label": n % 2}) for n, text in enumerate(sentences(40))], False),
        ([f"station{n % 3} {a} {b}" for n, (a, b) in enumerate(noise(40, 2))], False),
        ([f"{text}, said the actor" for text in sentences(40)], True),
        ([f"{n}. {text}" for n, text in enumerate(sentences(40))], True),
        ([f"> {text}" for text in sentences(40)], True),
    ],
)
def test_a_file_is_running_text_only_if_it_is_text(lines, is_text):
    saved("a.txt", "\n".join(lines))
    result = cli("export", "a.txt", "--to", "x.jsonl")
    assert ("running text, modelled" in result.stderr) == is_text
    assert result.exit_code == 0 or "task.unit=character" in result.stderr


@pytest.mark.parametrize(
    "texts", [BASES, ["".join(f"{c}电影" for c in bases[:9]) for bases in BASES]], ids=["dna", "zh"]
)
def test_symbols_without_spaces_are_read_whole_and_by_character(texts):
    task = opened(write("a.csv", sequence=texts, label=[0, 1] * 20))
    batch = task.batch("test", np.arange(task.size("test")))
    spelt = ["".join(task.tokenizer.tokens[index] for index in row) for row in batch.inputs]
    assert spelt == [text for (text,) in task.examples("test").rows]


@pytest.mark.parametrize("beside", [{"gene": [f"g{n}" for n in range(40)]}, {"gc": noise(40)}], ids=["gene", "gc"])
@pytest.mark.parametrize("length", [12, 150])
def test_a_column_of_sequences_is_the_input_whatever_stands_beside_it(beside, length):
    bases = [row[:length] for row in BASES]
    task = opened(write("a.csv", **beside, sequence=bases, label=[0, 1] * 20))
    assert [text for (text,) in task.data.rows] == bases


@pytest.mark.parametrize("column", ["series", "patient"])
def test_a_name_in_two_spellings_is_asked_about(column):
    write("a.csv", **{column: np.repeat(["ab", "cd", "ef", "AB"], 60)}, load=WALK)
    with pytest.raises(InputError, match=f"count as two values of '{column}'"):
        opened("a.csv")
    assert len(opened("a.csv", spellings="different").data.lengths) == 4


def test_a_run_on_symbols_is_asked_by_character_and_word_pieces_that_know_none_are_refused():
    write("a.csv", sequence=BASES, label=[0, 1] * 20)
    run = seqarena.run("a.csv", "gru", preset="quick", steps=1, set={"train.validations": 1})
    assert len({str(seqarena.predict(run["path"], bases)["probabilities"]) for bases in BASES[:2]}) == 2
    task = opened("a.csv")
    brought = Resources(path=Path("a.csv"), pair_tokenizer=WordPieces.fit({"a cat": 1}, 64))
    with pytest.raises(InputError, match="as unknown words"):
        type(task)(task.settings, brought).batch("test", np.arange(2))


def test_arrays_with_more_channels_than_steps_are_asked_about():
    x, y = noise(30, 50, 2), np.arange(30) % 2
    np.savez("last.npz", x=x, y=y)
    np.savez("first.npz", x=x.swapaxes(1, 2), y=y)
    with pytest.raises(InputError, match="50 channels or 50 steps"):
        opened("first.npz")
    assert identity(opened("first.npz", channels="first")) == identity(opened("last.npz"))
    assert len(opened("first.npz", channels="last").data.features) == 50


def test_export_gives_the_warnings_of_a_run():
    write("a.csv", date=np.delete(days(241), 9), load=WALK)
    assert "Warning: a.csv: 1 steps follow a longer gap" in cli("export", "a.csv", "--to", "x.jsonl").stderr
    assert seqarena.export("a.csv", "x.jsonl")["warnings"] == opened("a.csv").warnings("test")


def test_series_whose_rows_are_mixed_in_no_order_are_asked_about():
    names = np.random.default_rng(0).choice(["east", "west"], 200)
    with pytest.raises(InputError, match=r"task\.sequence=site"):
        opened(write("a.csv", site=names, load=noise(200) + 50 * (names == "east")))
    assert len(opened(write("b.csv", sky=names, load=noise(200))).data.lengths) == 1


@pytest.mark.parametrize("form", ["${}", "{} %"])
def test_a_column_of_amounts_is_not_left_out_as_words(form):
    write("a.csv", load=noise(200), price=[form.format(abs(each)) for each in noise(200, seed=1)])
    with pytest.raises(InputError, match="'price' holds numbers such as"):
        opened("a.csv")
    assert opened("a.csv", inputs="load").data.features == ["load"]
