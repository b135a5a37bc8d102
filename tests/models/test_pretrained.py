"""Pretrained models, on a tiny random GPT-2 that the tests save, and on the real one where the data is at hand."""

import json
import math
import shutil

import official_files
import pytest
import torch
from support import cli

import seqarena

transformers = pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    from tokenizers import ByteLevelBPETokenizer

    folder, pieces = tmp_path_factory.mktemp("gpt2"), ByteLevelBPETokenizer()
    pieces.train_from_iterator(official_files.sentences(50, 0), vocab_size=275, special_tokens=["<|endoftext|>"])
    pieces.save(str(folder / "tokenizer.json"))
    tokenizer = transformers.GPT2TokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=275, n_positions=512, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0,
        initializer_range=0.5,
    )  # fmt: skip
    model = transformers.GPT2LMHeadModel(config).eval()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder, model, tokenizer


@torch.no_grad()
def losses(model, ids):
    return torch.nn.functional.cross_entropy(
        model(torch.tensor([ids])).logits[0, :-1], torch.tensor(ids[1:]), reduction="none"
    )


def test_a_text_scores_as_transformers_scores_it(saved, here):
    folder, model, tokenizer = saved
    lines = ["", "= Café 猫 =", "the cat sees <unk> dog", ""]
    official_files.write_wikitext(here, {"test": lines})  # and no training split
    text = official_files.spaced(lines)
    ids = tokenizer(text)["input_ids"]
    total = losses(model, [0, *ids]).sum().item()
    result = seqarena.eval(f"hf:{folder}", "wikitext-103", data_dir=here)["results"]["test"]
    assert result["count"] == len(ids)
    assert result["metrics"] == pytest.approx(
        {
            "nll": total / len(ids),
            "perplexity": math.exp(total / len(ids)),
            "perplexity_per_word": math.exp(total / (9 + 4)),
            "bits_per_character": total / math.log(2) / len(text),
            "bits_per_byte": total / math.log(2) / len(text.encode()),
        },
        rel=1e-4,
    )


@pytest.mark.parametrize("unit", ["character", "word"])
def test_a_user_s_file_is_scored_byte_for_byte(saved, here, unit):
    folder, model, tokenizer = saved
    text = "\r\n\tthe cafe\u0301  \r\n\r\n\u1112\u1161\u11ab dog " * 3
    (here / "book").mkdir()
    for split, part in {"train": "\n".join(official_files.sentences(20, 0)), "test": text}.items():
        (here / "book" / f"{split}.txt").write_bytes(part.encode())
    total = losses(model, [0, *tokenizer(text)["input_ids"]]).sum().item()
    scored = seqarena.eval(f"hf:{folder}", "book", set={"task.unit": unit})["results"]["test"]
    assert scored["metrics"]["bits_per_byte"] == pytest.approx(total / math.log(2) / 99, rel=1e-4)


@pytest.mark.parametrize("batch_size", [1, 5])
def test_a_last_word_costs_all_its_pieces(saved, here, tiny_data, batch_size):
    folder, model, tokenizer = saved
    total, passages = 0, official_files.sentences(16, 7)
    for passage in passages:
        context = len(tokenizer(passage.rsplit(" ", 1)[0])["input_ids"])
        total += losses(model, tokenizer(passage)["input_ids"])[context - 1 :].sum().item()
    scored = seqarena.eval(f"hf:{folder}", "lambada-openai", data_dir=tiny_data, set={"train.batch_size": batch_size})
    assert scored["results"]["test"]["count"] == 16
    assert scored["results"]["test"]["metrics"]["perplexity"] == pytest.approx(math.exp(total / 16), rel=1e-4)


def test_a_continuation_at_temperature_zero_is_greedy_generation(saved):
    folder, model, tokenizer = saved
    ids = tokenizer("the cat", return_tensors="pt")["input_ids"]
    expected = model.generate(ids, max_new_tokens=6, min_new_tokens=6, do_sample=False)[0, ids.shape[1] :]
    document = seqarena.predict(f"hf:{folder}", "the cat", continue_=6, temperature=0)
    assert document["continuation"] == tokenizer.decode(expected)


@pytest.mark.slow
def test_fine_tuning_starts_from_its_weights_and_improves_on_them(saved, here, tiny_data):
    options = {"set": {"task.window": 16, "task.context_probes": 0}, "data_dir": tiny_data}
    before = seqarena.eval(f"hf:{saved[0]}", "ptb-word", **options)["results"]["test"]["loss"]
    options["set"] |= {"train.lr": 3e-3, "train.validations": 1}
    still, tuned = (seqarena.run("ptb-word", f"hf:{saved[0]}", steps=steps, **options) for steps in (0, 20))
    assert still["results"]["test"]["loss"] == pytest.approx(before)
    assert tuned["results"]["test"]["loss"] < 0.9 * before


def test_other_weights_in_the_same_folder_are_another_run(saved, here, tiny_data):
    shutil.copytree(saved[0], here / "model")
    first = seqarena.eval("hf:model", "lambada-openai", data_dir=tiny_data)
    transformers.GPT2LMHeadModel(saved[1].config).save_pretrained(here / "model")
    assert seqarena.eval("hf:model", "lambada-openai", data_dir=tiny_data)["id"] != first["id"]


def test_remote_code_and_pickles_are_never_loaded(saved, here, tiny_data):
    for name in ("remote", "pickled"):
        shutil.copytree(saved[0], here / name)
    (here / "remote" / "own.py").write_text(f"open({str(here / 'ran')!r}, 'w')\n")
    mapping = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (here / "remote" / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": mapping}))
    (here / "pickled" / "model.safetensors").unlink()
    torch.save(saved[1].state_dict(), here / "pickled" / "pytorch_model.bin")
    for name in ("remote", "pickled"):
        with pytest.raises(seqarena.InputError, match="could not be loaded"):
            seqarena.eval(f"hf:{name}", "ptb-word", data_dir=tiny_data)
    assert not (here / "ran").exists()


def test_a_masked_language_model_is_refused(saved, here, tiny_data):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BertConfig(vocab_size=275, initializer_range=0.5, **sizes)
    transformers.BertForMaskedLM(config).save_pretrained(here / "bert")
    saved[2].save_pretrained(here / "bert")
    with pytest.raises(seqarena.CheckFailed, match="sees the future"):
        seqarena.eval("hf:bert", "ptb-word", data_dir=tiny_data)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--task"),
        (["--task", "adding"], "only these tasks take"),
        (["--task", "ptb-word", "--set", "task.window=600"], "at most 512"),
    ],
)
def test_bad_requests(saved, here, tiny_data, arguments, message):
    result = cli("eval", f"hf:{saved[0]}", "--data-dir", tiny_data, *arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_gpt2_on_the_first_lambada_passages(real_data, here):
    # Measured with transformers alone: the whole last word, and no start token.
    scored = seqarena.eval("hf:openai-community/gpt2", "lambada-openai", limit=30, data_dir=real_data)["results"][
        "test"
    ]
    assert (scored["metrics"]["accuracy"], scored["partial"]) == (13 / 30, True)
    assert scored["metrics"]["perplexity"] == pytest.approx(38.81, abs=0.005)


def test_transformers_is_never_asked_for_safetensors_that_are_absent(saved, here, tiny_data, monkeypatch):
    """For a model on the hub, it would have them made in a public pull request."""
    shutil.copytree(saved[0], here / "pickled")
    (here / "pickled" / "model.safetensors").rename(here / "pickled" / "pytorch_model.bin")
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", lambda *_, **__: pytest.fail("asked"))
    with pytest.raises(seqarena.InputError, match=r"no safetensors weights.*save_pretrained"):
        seqarena.eval("hf:pickled", "ptb-word", data_dir=tiny_data)
