"""Where the loss comes from, against plain loops over a text's tokens."""

import json
import math
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import official_files
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import CAUSAL_MODELS, cli, flags, make_model, make_task, record_of

import seqarena
from seqarena.core.model import ModelInput
from seqarena.runs.folder import open_run
from seqarena.tasks.text import recall

WINDOW, STRIDE = 12, 8
SMALL = {"task.window": WINDOW, "task.stride": STRIDE, "model.width": 8, "model.embedding": 8, "train.validations": 1}


def stammering(count, seed):
    """Lines that say three words twice."""
    words = np.random.default_rng(seed).integers(40, size=(count, 3))
    return [" ".join(f"w{word}" for word in [*three, *three]) for three in words]


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    lines = {"train": stammering(150, 0), "valid": stammering(10, 1), "test": stammering(110, 2)}
    official_files.write_ptb(folder, lines, characters=False)
    return folder, {split: "".join(f"{line}\n" for line in own) for split, own in lines.items()}


def train(text, model, fields=None, **options):
    fields = SMALL | (fields or {})
    return seqarena.run("ptb-word", model, preset="quick", steps=30, set=fields, data_dir=text[0], **options)


class PlainLoop:
    """`ids[place]` is the input, and `ids[place + 1]` the target, of each place."""

    def __init__(self, run, text):
        self.model, tokenizer = seqarena.load(run["path"])
        self.ids, self.size = tokenizer.encode(text[1]["test"]), run["results"]["test"]["count"]
        self.trained_pairs = set(pairwise(tokenizer.encode(text[1]["train"], add_special_tokens=False)))
        self.starts = [*range(0, self.size - WINDOW, STRIDE), self.size - WINDOW]
        self.start_of = {}
        for start in self.starts:
            for place in range(start, start + WINDOW):
                self.start_of.setdefault(place, start)

    @torch.no_grad()
    def losses(self, start, length):
        logits = self.model(torch.tensor([self.ids[start : start + length]]))[0]
        return [-logits[k, self.ids[start + k + 1]].item() for k in range(length)]

    def needs_recall(self, place):
        pair = tuple(self.ids[place : place + 2])
        return pair in pairwise(self.ids[self.start_of[place] : place + 1]) and pair not in self.trained_pairs

    def interval(self, losses):
        """Of the mean of (place, loss), leaving out each stretch in turn."""
        count = round(self.size ** (1 / 3))
        rest = [np.mean([x for place, x in losses if place * count // self.size != unit]) for unit in range(count)]
        half = stats.t.ppf(0.975, count - 1) * math.sqrt((count - 1) * np.var(rest))
        return [np.mean([x for _, x in losses]) + side * half for side in (-1, 1)]

    def require(self, result, losses):
        mean = np.mean([x for _, x in losses])
        assert result["count"] == len(losses)
        assert result["metrics"] == pytest.approx({"nll": mean, "perplexity": math.exp(mean)}, rel=1e-5)
        assert result["intervals"]["nll"] == pytest.approx(self.interval(losses), rel=1e-5)

    def require_sampled(self, results, usual, spans):
        """With 16 long windows to choose from, all are read."""
        long = {start: self.losses(start, 4 * WINDOW) for start in range(0, 16 * 4 * WINDOW, 4 * WINDOW)}
        for first, last in spans:
            gains = [own[k] - usual[start + k] for start, own in long.items() for k in range(first - 1, last)]
            result = results[f"test/positions={first}-{last}"]
            assert (result["count"], result["partial"]) == (len(gains), True)
            assert result["metrics"]["nll"] == pytest.approx(np.mean(usual) + np.mean(gains), rel=1e-5)


WITHIN, BEYOND = [(1, 1), (2, 2), (3, 4), (5, 8), (9, 12)], [(13, 24), (25, 48)]


def test_a_model_in_windows_agrees_with_a_plain_loop(text, here):
    run = train(text, "attention", {"train.lr": 0.03})
    results, loop = run["results"], PlainLoop(run, text)
    assert [name for name in results if "positions" in name] == [f"test/positions={a}-{b}" for a, b in WITHIN + BEYOND]
    windows = {start: loop.losses(start, WINDOW) for start in loop.starts}
    usual = [windows[start][place - start] for place, start in sorted(loop.start_of.items())]
    loop.require(results["test/tokens=recall"], [each for each in enumerate(usual) if loop.needs_recall(each[0])])
    loop.require(results["test/tokens=other"], [each for each in enumerate(usual) if not loop.needs_recall(each[0])])
    assert results["test"]["metrics"]["nll"] == pytest.approx(np.mean(usual))
    for first, last in WITHIN:
        losses = [(start + k, own[k]) for start, own in windows.items() for k in range(first - 1, last)]
        loop.require(results[f"test/positions={first}-{last}"], losses)
    loop.require_sampled(results, usual, BEYOND)

    again = seqarena.eval(run["path"], data_dir=text[0], set={"train.batch_size": 3})["results"]
    for name in results.keys() - {"valid"}:
        assert again[name]["metrics"] == pytest.approx(results[name]["metrics"], rel=1e-5)
    longer = seqarena.eval(run["path"], data_dir=text[0], set={"task.window": 48})["results"]
    assert not longer["test/positions=25-48"]["partial"]


def test_a_carried_state_has_the_same_recall_tokens_and_starts_afresh_for_positions(text, here):
    run = train(text, "lstm", {"task.lanes": 1})
    results, loop = run["results"], PlainLoop(run, text)
    usual = loop.losses(0, loop.size)
    assert run["context"]["history"] == "carried"
    loop.require(results["test/tokens=recall"], [each for each in enumerate(usual) if loop.needs_recall(each[0])])
    loop.require_sampled(results, usual, WITHIN + BEYOND)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=60), st.integers(2, 20), st.sampled_from([4, 70_000]))
def test_common_pairs_are_those_that_a_counter_finds(ids, rare, size):
    ids = [size - 1 - each for each in ids]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recall, "RARE", rare)
        patch.setattr(recall, "_BLOCK", 7)
        found = recall.common_pairs(np.array(ids, np.uint32), size)
    counts = Counter(pairwise(ids))
    assert found.tolist() == sorted(a * size + b for (a, b), n in counts.items() if n * rare > counts.total())


def test_a_long_text_is_sampled_from_end_to_end_at_the_same_rate(monkeypatch):
    for name, value in {"RARE": 50, "_MOST_COUNTED": 1000, "_BLOCK": 10}.items():
        monkeypatch.setattr(recall, name, value)
    ids = np.repeat([0, 1, 2], [90_000, 1000, 9000])  # a pair of 1s comes once in 100, and so is rare
    assert recall.common_pairs(ids, 3).tolist() == [0, 8]


def test_each_document_is_broken_down_alone(here):
    generator = np.random.default_rng(0)
    sizes = {"train": [60] * 20, "valid": [30] * 3, "test": [3, 50, 7, 100, 20, 47, 46, 150, 11, 99, 30, 30]}
    texts = {name: ["".join(generator.choice(list("abcdefghij"), n)) for n in own] for name, own in sizes.items()}
    for split, own in texts.items():
        official_files.write(here / f"corpus/{split}.jsonl", "".join(f"{json.dumps({'text': t})}\n" for t in own))
    run = seqarena.run("corpus", "attention", preset="quick", steps=10, set=SMALL | {"task.tokenizer": "bytes"})
    model, _ = seqarena.load(run["path"])

    def losses(ids):
        return (-model(torch.tensor([ids[:-1]]))[0, range(len(ids) - 1), ids[1:]]).tolist()

    usual, last, gains = [], [], []
    for ids in ([256, *text.encode(), 256] for text in texts["test"]):
        own = {}
        for start in [*range(0, len(ids) - 1 - WINDOW, STRIDE), max(0, len(ids) - 1 - WINDOW)]:
            window = losses(ids[start : start + WINDOW + 1])
            own, last = dict(enumerate(window, start)) | own, last + window[8:]
        usual += own.values()
        for start in range(0, len(ids) - 48, 48):
            gains += [loss - own[place] for place, loss in enumerate(losses(ids[start : start + 49]), start)][24:]
    near, far = (run["results"][f"test/positions={span}"] for span in ("9-12", "25-48"))
    assert (near["count"], far["count"]) == (len(last), len(gains))
    assert (near["loss"], far["loss"]) == pytest.approx((np.mean(last), np.mean(usual) + np.mean(gains)), rel=1e-5)


@pytest.mark.parametrize("name", CAUSAL_MODELS)
def test_every_model_reads_past_its_training_length_without_looking_ahead(text, name):
    signature = make_task("ptb-word", text[0], window=8).signature
    model, ids = make_model(name, signature).eval(), torch.randint(30, (1, 32))
    with torch.no_grad():
        whole, start = (model(ModelInput(ids[:, :n], None, None, n, None)).hidden for n in (32, 19))
    torch.testing.assert_close(whole[:19], start, atol=1e-4, rtol=1e-4)


LAYERS = """
import torch

class Table(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.positions = torch.nn.Embedding(16, width)

    def forward(self, x):
        return x + self.positions(torch.arange(x.shape[1]))

class Declared(Table):
    def __init__(self, width, max_length):
        super().__init__(width)

class Wraps(Table):
    def forward(self, x):
        return x.flip(1) if x.shape[1] > len(self.positions.weight) else x

class Overflows(Table):
    def forward(self, x):
        return x * torch.where(torch.arange(x.shape[1]) < 30, 1, torch.nan)[:, None]
"""


@pytest.mark.parametrize(
    ("layer", "cause"), [("Table", "fails on them"), ("Declared", "max_length of 12"), ("Wraps", "sees the future")]
)
def test_a_layer_that_cannot_go_past_its_length_keeps_all_the_rest(text, here, capsys, layer, cause):
    Path("mine.py").write_text(LAYERS)
    run = train(text, f"mine.py:{layer}")
    assert (run["status"], run["failed_sets"], list(run["results"])[-1]) == ("done", {}, "test/positions=9-12")
    assert cause in capsys.readouterr().err


def test_a_loss_that_is_not_finite_past_the_training_length_is_shown_as_that(text, here):
    Path("mine.py").write_text(LAYERS)
    run = train(text, "mine.py:Overflows")
    assert (run["status"], list(run["failed_sets"])) == ("done", ["test/positions=25-48"])


def test_recall_tokens_need_the_training_text(text, here):
    run = train(text, "gru", {"task.context_probes": 0, "task.history": "windows"})
    assert list(record_of(run).results)[-1] == "test/positions=9-12"
    official_files.write_ptb(here, {"test": text[1]["test"].splitlines()}, characters=False)
    results = seqarena.eval(run["path"], data_dir=here)["results"]
    assert ("test/tokens=recall" in results, "test/positions=9-12" in results) == (False, True)


def test_a_comparison_gives_a_verdict_on_recall_tokens(text, here):
    options = ["--preset", "quick", "--steps", 4, "--seeds", 3, "--trials", 0, "--data-dir", text[0], *flags(SMALL)]
    shown = cli("compare", "ptb-word", "--models", "attention,gru", *options).stdout
    for words in ("Verdict on ptb-word, on the tokens that need recall", "25–48", "nats a recall token"):
        assert words in shown
    assert "By position in the window" in next(Path("runs").rglob("*.html")).read_text()
    report = json.loads(Path(*seqarena.report("runs", formats="json")["files"]).read_text())
    (verdict,) = (each for each in report["verdicts"] if each["set"] == "test/tokens=recall")
    means = {
        row["model"]: np.mean([seed["results"][verdict["set"]]["metrics"]["perplexity"] for seed in row["seeds"]])
        for row in report["tables"][0]["rows"]
    }
    assert verdict["difference"] == pytest.approx(means[verdict["model"]] - means[verdict["rival"]])
    assert verdict["counts_test_set"]

    train(text, "gru", {"task.window": 9}, out="runs")  # with other recall tokens
    assert {each["set"] for each in seqarena.report("runs")["verdicts"]} == {"test"}


def test_eval_adds_the_parts_to_the_report_of_a_run_that_was_stored_without(text, here):
    run = train(text, "gru")
    stored = open_run(run["path"])
    stored.folder.write(stored.record.updated(results={"test": stored.record.result}))

    def page():
        return Path(seqarena.report("runs", formats="json")["report"]).read_text()

    assert "need recall" not in page()
    seqarena.eval(run["path"], data_dir=text[0])
    assert "need recall" in page()
