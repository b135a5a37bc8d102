"""A run as a plain module, and as a model of lm-evaluation-harness."""

import copy
import json
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import official_files
import pytest
import torch
from support import SHORT_ADDING, make_task

import seqarena
from seqarena import InputError
from seqarena.study.trained.continuations import Sampler

WINDOW = 16
SMALL = {"task.window": WINDOW, "task.stride": WINDOW, "model.width": 16, "train.validations": 1}
TEXT = " ".join(official_files.sentences(6, 11))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zero-shot")
    official_files.write_enwik8(folder)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    fields = SMALL | {"task.tokenizer": "bpe:290"}
    return seqarena.run("enwik8", "attention", preset="quick", steps=120, set=fields, data_dir=folder, out=folder)


@pytest.fixture(scope="module")
def loaded(run):
    return seqarena.load(run["path"])


@pytest.fixture
def adapter():
    pytest.importorskip("lm_eval")
    return import_module("seqarena.lm_eval").SeqarenaLM


def asking(*arguments):
    return [SimpleNamespace(args=each) for each in arguments]


@torch.no_grad()
def next_logits(model, ids):
    return model(torch.tensor([ids]))[0, -1]


def test_the_module_gives_the_score_of_its_run(run, loaded, folder):
    model, tokenizer = loaded
    held_out = make_task("enwik8", folder).text_at_hand("test")
    text = held_out.file.read_bytes()[held_out.start : held_out.stop].decode()
    ids = torch.tensor([tokenizer.bos_token_id, *tokenizer.encode(text)][: 3 * WINDOW + 1])
    logits = model(ids[:-1].view(3, WINDOW))
    assert (logits.shape, model.window, model.training) == ((3, WINDOW, tokenizer.vocab_size), WINDOW, False)
    expected = seqarena.eval(run["path"], limit=3 * WINDOW, data_dir=folder)["results"]["test"]["metrics"]["nll"]
    assert torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[1:]).item() == pytest.approx(expected, rel=1e-5)
    assert tokenizer.decode(torch.tensor(tokenizer.encode("naïve 語\n"))) == "naïve 語\n"


def test_the_module_can_be_copied_and_trained(loaded):
    model = copy.deepcopy(loaded[0]).train()
    model(torch.tensor([[1, 2, 3]]))[0, :, 5].sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
    with pytest.raises(InputError, match=r"shape \(batch, length\)"):
        model(torch.tensor([1, 2, 3]))


def test_a_users_layer_finds_its_neighbour_after_loading(tiny_data, here):
    Path("own").mkdir()
    Path("own/neighbour.py").write_text("SCALE = 2\n")
    Path("own/mine.py").write_text(
        "import torch\nclass Layer(torch.nn.Module):\n    def __init__(self, width):\n        super().__init__()\n"
        "    def forward(self, x):\n        import neighbour\n        return neighbour.SCALE * x\n"
    )
    run = seqarena.run("ptb-char", "own/mine.py:Layer", preset="quick", steps=2, set=SMALL, data_dir=tiny_data)
    model, tokenizer = seqarena.load(run["path"])
    assert model(torch.tensor([tokenizer.encode("the")])).shape == (1, 4, tokenizer.vocab_size)
    assert "neighbour" not in sys.modules


def test_a_run_on_subwords_needs_its_corpus_only_to_be_scored_on_it(tiny_data, here):
    Path("mine.txt").write_text("\n".join(official_files.sentences(300, 0)))
    fields = SMALL | {"task.tokenizer": "bytes"}
    run = seqarena.run("mine.txt", "lstm", preset="quick", steps=2, set=fields)["path"]
    options = {"task": "lambada-openai", "data_dir": tiny_data}
    expected = seqarena.predict(run, "the", task="mine.txt")
    Path("mine.txt").unlink()
    model, tokenizer = seqarena.load(run)
    assert tokenizer.decode([next_logits(model, tokenizer.encode("the")).argmax()]) == expected["answer"]
    assert seqarena.predict(run, "the") == expected
    assert seqarena.eval(run, **options)["context"]["window"] == WINDOW
    with pytest.raises(InputError, match="cannot be read"):
        seqarena.eval(run)


def test_a_run_on_bare_ids_has_no_tokeniser(adapter, here):
    for split in ("train", "val", "test"):
        official_files.write(
            here / f"ids/{split}.bin", np.random.default_rng(len(split)).integers(50, size=2000, dtype="<u2").tobytes()
        )
    run = seqarena.run("ids", "gru", preset="quick", steps=2, set=SMALL)["path"]
    assert seqarena.load(run)[1] is None
    with pytest.raises(InputError, match="no known tokeniser"):
        adapter(run)


def test_only_a_language_model_loads(here):
    with pytest.raises(InputError, match="no language model"):
        seqarena.load(seqarena.run("adding", "gru", preset="quick", steps=2, set=SHORT_ADDING)["path"])


@pytest.mark.parametrize("batch_size", [1, 3])
def test_loglikelihoods_are_those_of_a_plain_loop(adapter, run, loaded, batch_size):
    model, tokenizer = loaded

    def plainly(context, continuation, ends):
        """`ends` has, for each scored token, where its window ends."""
        ids, total, greedy = [*context, *continuation], 0.0, True
        for place, end in enumerate(ends, len(context)):
            logits = next_logits(model, ids[max(0, end - WINDOW - 1) : place])
            total, greedy = total + logits[ids[place]].item(), greedy and logits.argmax().item() == ids[place]
        return pytest.approx(total, rel=1e-4), greedy

    def short(context, continuation):
        context, continuation = tokenizer.encode(context) or [tokenizer.bos_token_id], tokenizer.encode(continuation)
        return plainly(context, continuation, [len(context) + len(continuation)] * len(continuation))

    ids, harness = tokenizer.encode(TEXT), adapter(run["path"], batch_size=batch_size)
    assert len(ids) > 2 * WINDOW
    by_halves = [min(1 + (k // 8 + 1) * 8, len(ids) + 1) for k in range(len(ids))]
    cases = {
        (TEXT, " zebra"): short(TEXT, " zebra"),
        ("a ", "the"): short("a", " the"),
        ("<pa", "ge"): short("<", "page"),  # which is one token
        ("", "é the"): short("", "é the"),
        ("<page>\n  <text", ">"): (pytest.approx(0, abs=0.5), True),
        ("the", ""): (0, True),
        ("", TEXT): plainly([tokenizer.bos_token_id], ids, by_halves),
    }
    assert harness.loglikelihood(asking(*cases)) == list(cases.values())
    by_windows = [min(1 + (k // WINDOW + 1) * WINDOW, len(ids) + 1) for k in range(len(ids))]
    rolled = [plainly([tokenizer.bos_token_id], ids, by_windows)[0], 0, short("", "the")[0]]
    assert harness.loglikelihood_rolling(asking((TEXT,), ("",), ("the",))) == rolled


def test_generation_is_that_of_a_plain_loop_and_stops_where_asked(adapter, run, loaded):
    model, tokenizer = loaded

    def plainly(context, count):
        ids = tokenizer.encode(context) or [tokenizer.bos_token_id]
        for _ in range(count):
            ids.append(next_logits(model, ids[-WINDOW:]).argmax().item())
        return tokenizer.decode(ids[-count:])

    contexts, harness = ["", TEXT, "the é", "<page>"], adapter(run["path"], batch_size=3)
    free, stopped = {"max_gen_toks": 20, "until": []}, {"max_gen_toks": 20, "until": ["page", "xt>"]}
    whole = [plainly(context, 20) for context in contexts]
    cut = [text.partition("page")[0].partition("xt>")[0] for text in whole]
    assert cut != whole
    found = harness.generate_until(asking(*((context, own) for context in contexts for own in (free, stopped))))
    assert (found[::2], found[1::2]) == (whole, cut)
    sampled = harness.generate_until(asking(*[("the", free | {"do_sample": True, "temperature": 2.0})] * 3))
    assert len(set(sampled)) == 3


@pytest.mark.parametrize(
    ("sampler", "shares"),
    [
        (Sampler(1.0), [0.2, 0.5, 0.3]),
        (Sampler(0.5), [4 / 38, 25 / 38, 9 / 38]),
        (Sampler(1.0, top_k=2), [0, 5 / 8, 3 / 8]),
        (Sampler(1.0, top_p=0.6), [0, 5 / 8, 3 / 8]),
        (Sampler(1.0, top_p=0.1), [0, 1, 0]),
    ],
)
def test_samples_have_the_asked_distribution(sampler, shares):
    drawn = sampler(torch.tensor([0.2, 0.5, 0.3]).log().expand(8000, 3), torch.Generator().manual_seed(0))
    assert (drawn.bincount(minlength=3) / 8000).tolist() == pytest.approx(shares, abs=0.02)


def test_bad_arguments_and_closed_vocabularies_are_refused(adapter, run, tiny_data, here):
    words = seqarena.run("ptb-word", "gru", preset="quick", steps=2, set=SMALL, data_dir=tiny_data)
    for arguments, message in [
        ({"pretrained": run["path"]}, "takes run=FOLDER"),
        ({"run": run["path"], "max_length": 0}, "from 1 up"),
        ({"run": words["path"]}, "would flatter"),
    ]:
        with pytest.raises(InputError, match=message):
            adapter(**arguments)


@pytest.mark.slow
@pytest.mark.parametrize("program", ["seqarena.lm_eval", "lm_eval"])
def test_the_harness_and_eval_agree_on_lambada(adapter, run, here, program):
    """The harness's own command finds the model through our task's file, and then has it for other tasks too."""
    passages = [*official_files.sentences(8, 7), f"{TEXT} zebra", "one\ntwo  three", f"{TEXT} é 語", "the cat é 語"]
    official_files.write(here / "lambada/lambada_test.jsonl", "".join(f"{json.dumps({'text': p})}\n" for p in passages))
    ours = seqarena.eval(run["path"], task="lambada-openai", data_dir=here)["results"]["test"]["metrics"]
    task = Path(__file__).parents[1] / "examples/lambada_local.yaml"
    arguments = ["--model", "seqarena", "--model_args", f"run={run['path']}", "--output_path", here]
    if program == "lm_eval":
        other = re.sub("metadata.*\n", "", task.read_text()).replace("lambada_local", "other")
        arguments += ["--include_path", official_files.write(here / "tasks/other.yaml", other).parent]
        task = f"other,{task}"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(here / "hub")}
    subprocess.run([sys.executable, "-m", program, *arguments, "--tasks", task], cwd="lambada", env=offline, check=True)
    results = json.loads(next(here.rglob("results_*.json")).read_text())["results"]
    assert len(results) == 1 + (program == "lm_eval")
    for theirs in results.values():
        assert 0 < theirs["acc,none"] == pytest.approx(ours["accuracy"])
        assert theirs["perplexity,none"] == pytest.approx(ours["perplexity"], rel=1e-5)
