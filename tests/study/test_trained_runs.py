"""`eval` and `predict` on finished runs."""

import shutil

import numpy as np
import official_files
import pytest
from PIL import Image
from support import SHORT_ADDING, SHORT_ALGORITHM, cli, record_of

import seqarena
from seqarena.core.registry import TASKS
from seqarena.study.request import EvalRequest
from seqarena.study.trained.evaluation import open_trained
from seqarena.study.trained.prediction import _Decoder

WORDS = {"task.window": 16, "model.width": 24, "model.embedding": 16}
RECIPES = {
    "adding": ("adding", "gru", 300, SHORT_ADDING | {"model.width": 16}),
    "copy": ("copy-memory", "tcn", 1, {"task.length": 3, "task.eval_size": 4, "model.width": 4}),
    "digits": ("pmnist", "tcn", 1, {"model.width": 4}),
    "music": ("jsb", "tcn", 150, {"model.width": 32, "model.dropout": 0.0, "train.lr": 0.02}),
    "lstm": ("ptb-word", "lstm", 150, WORDS),
    "transformer": ("ptb-word", "transformer", 150, WORDS),
    "sums": ("binary-add", "dngpu", 1, SHORT_ALGORITHM | {"model.width": 6}),
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, tiny_data):
    out = tmp_path_factory.mktemp("trained")

    def train(name):
        task, model, steps, fields = RECIPES[name]
        return seqarena.run(task, model, preset="quick", steps=steps, set=fields, data_dir=tiny_data, out=out)

    return train


@pytest.mark.slow
def test_another_split_or_length_gets_its_own_record(trained):
    run = trained("adding")
    before = record_of(run)
    assert seqarena.eval(run["path"], split="valid")["results"]["valid"] == run["results"]["valid"]
    longer = seqarena.eval(run["path"], set={"task.length": 40}, limit=5)
    assert (longer["results"]["test"]["count"], longer["results"]["test"]["partial"]) == (5, True)
    assert (record_of(longer).spec.weights_from, record_of(run)) == (run["id"], before)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lstm", "transformer"])
def test_another_context_scores_the_same_targets_and_is_recorded(trained, tiny_data, name):
    run = trained(name)
    short = seqarena.eval(run["path"], set={"task.window": 1}, data_dir=tiny_data)
    assert short["context"] == {"history": "windows", "window": 1, "stride": 1}
    assert short["results"]["test"]["count"] == run["results"]["test"]["count"]
    assert short["results"]["test"]["loss"] != run["results"]["test"]["loss"]


def test_another_corpus_is_read_with_the_runs_vocabulary_and_flagged(trained, tmp_path):
    official_files.write_wikitext(tmp_path, {"test": ["the cat zebra", "a yak"]})
    scored = seqarena.eval(trained("lstm")["path"], "wikitext-103", data_dir=tmp_path)
    metrics = scored["results"]["test"]["metrics"]
    assert (metrics["unknown_rate"], "bits_per_byte" in metrics) == (2 / 7, False)
    assert "2 words of the test split are outside its vocabulary" in scored["warnings"][0]


@pytest.mark.slow
def test_weights_that_were_trained_again_are_scored_again(trained, tmp_path):
    shutil.copytree(trained("adding")["path"], tmp_path / "run")
    first = seqarena.eval(tmp_path / "run")
    fields = RECIPES["adding"][3]
    other = seqarena.run("adding", "gru", preset="quick", steps=1, set=fields, out=tmp_path / "other")
    shutil.copy(f"{other['path']}/weights.safetensors", tmp_path / "run")
    assert seqarena.eval(tmp_path / "run")["results"]["test"] == other["results"]["test"] != first["results"]["test"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("adding", "eval --task smnist", "not those of smnist"),
        ("adding", "eval --task ptb-word", "not those of ptb-word"),
        ("lstm", "eval --task adding", "not those of adding"),
        ("lstm", "eval --task text8", "reads by word"),
        ("adding", "eval --set model.width=3", "cannot be changed"),
        ("sums", "eval --set task.base=4", "change the task's symbols"),
        ("sums", "eval --set task.bins=1", "no effect"),
        ("adding", "predict --input 1+2", "marked with *"),
        ("adding", "predict --input 0.1*,0.2* --continue 3", "--continue needs"),
        ("copy", "predict --input 1234567890", "ten digits from 1 to 8"),
        ("digits", "predict --input absent.png", "a picture"),
        ("music", "predict --input 60,200", "21 to 108"),
        ("sums", "predict --input 12*3", "1234+987"),
        ("lstm", "predict --input the --temperature 2", "--continue"),
    ],
)
def test_bad_requests(trained, tiny_data, monkeypatch, name, arguments, message):
    monkeypatch.setenv("SEQARENA_DATA", str(tiny_data))
    command, *rest = arguments.split()
    result = cli(command, trained(name)["path"], *rest)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


def test_answers_stand_beside_the_right_ones(trained):
    added = seqarena.predict(trained("adding")["path"], "0.9 0.25* 0.1, 0.5*")
    assert (added["expected"], added["answer"]) == (0.75, pytest.approx(0.75, abs=0.15))
    assert seqarena.predict(trained("copy")["path"], "3141582653")["expected"] == "3141582653"
    assert "expected: 2221" in cli("predict", trained("sums")["path"], "--input", "1234+987").stdout


@pytest.mark.parametrize(
    ("ids", "answer"), [([2, 1, 2, 0, 0], 5), ([1, 0, 0], 0), ([2, 1, 0], None), ([2, 0, 2], None)]
)
def test_only_a_well_formed_output_is_shown_as_a_number(trained, ids, answer):
    with open_trained(trained("sums")["path"], EvalRequest(device="cpu")) as opened:
        shown = opened.plan.task.reply(np.eye(3)[ids])["answer"]
    assert shown == answer if answer is not None else shown.startswith("not a number")


def test_a_picture_is_read_as_its_pixels_whichever_way_round(trained, tmp_path):
    pixels, path = np.zeros((28, 28), np.uint8), trained("digits")["path"]
    pixels[4:24, 12:15] = 255
    Image.fromarray(255 - pixels).resize((56, 56), Image.Resampling.NEAREST).convert("RGB").save(tmp_path / "one.png")
    typed = seqarena.predict(path, " ".join(map(str, pixels.ravel())))
    assert seqarena.predict(path, str(tmp_path / "one.png"))["probabilities"] == typed["probabilities"]


@pytest.mark.parametrize("name", ["lstm", "transformer"])
@pytest.mark.slow
def test_text_continues_without_the_data_set(trained, name):
    path = trained(name)["path"]
    assert seqarena.predict(path, "over lazy fox the cat", continue_=2, temperature=0)["continuation"] == " dog bird"
    samples = [seqarena.predict(path, "the", continue_=40, seed=seed)["continuation"] for seed in (0, 0, 1)]
    assert samples[0] == samples[1] != samples[2]
    assert samples[0].count(" ") == 40
    assert "<unk>" in seqarena.predict(path, "the zebra")["note"]


def test_music_continues(trained):
    document = seqarena.predict(trained("music")["path"], "58,62,65 59,63,66", continue_=2, temperature=0)
    assert document["continuation"] == " 60,64,67 61,65,68"


@pytest.mark.parametrize("name", ["lstm", "transformer"])
def test_one_element_at_a_time_equals_all_at_once(trained, name):
    ids = np.arange(30) % 7
    with open_trained(trained(name)["path"], EvalRequest(device="cpu")) as opened:
        stepping = _Decoder(opened)
        stepped = [stepping.feed(ids[index : index + 1]) for index in range(30)]
        assert stepped[-1] == pytest.approx(_Decoder(opened).feed(ids), abs=1e-4)


def test_a_run_remembers_the_lengths_that_its_start_was_trained_on(here):
    first = seqarena.run("bit-copy", "tcn", preset="quick", steps=1, set=SHORT_ALGORITHM | {"task.length": 9})
    second = seqarena.run("bit-copy", first["path"], preset="quick", steps=1, set=SHORT_ALGORITHM | {"task.length": 6})
    assert list(record_of(second).scoring.training_range.values()) == [9]


def test_weights_are_not_scored_on_a_corrected_task(here, monkeypatch):
    run = seqarena.run("adding", "tcn", preset="quick", steps=1, set=SHORT_ADDING)
    monkeypatch.setattr(TASKS["adding"].load(), "version", 99)
    with pytest.raises(seqarena.InputError, match="adding has been corrected"):
        seqarena.eval(run["path"])
