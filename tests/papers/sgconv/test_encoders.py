"""BERT against transformers', hub encoders, hosted layers, and runs that start from others."""

import numpy as np
import pytest
import torch
import transformers
from support import CPU, EXAMPLE_LAYER, cli, make_model, record_of, weights_of
from torch.testing import assert_close

import seqarena
from seqarena import InputError
from seqarena.core.batch import Batch
from seqarena.core.model import ModelInput
from seqarena.core.signature import Classes, Signature, Tokens
from seqarena.models.resolve import find_architecture
from seqarena.nn.layers.sgconv import SGConv
from seqarena.papers.sgconv.hosts.transformer_xl import RelativeAttention

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "it", "is", "very", "dull", "fine", "odd", "a", "film", "."]
SHAPE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
TINY = {"model.width": 16, "model.embedding": 16, "train.validations": 1, "task.length": 16}


def save(folder, kind, labels=None):
    torch.manual_seed(0)
    names = {"id2label": dict(enumerate(labels))} if labels else {}
    config = transformers.BertConfig(vocab_size=len(WORDS), **SHAPE, max_position_embeddings=128, **names)
    model = kind(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():  # no norm or bias may stay at a value that would hide a mix-up
            parameter.add_(torch.randn_like(parameter), alpha=0.3)
    model.save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: index for index, word in enumerate(WORDS)}).save_pretrained(folder)
    return model


def loaded(name, signature):
    architecture = find_architecture(name)
    return architecture.build(architecture.fields(signature)(**architecture.shape(signature)), signature).eval()


@pytest.mark.slow
def test_bert_with_loaded_weights_matches_transformers(tmp_path):
    theirs, generator = save(tmp_path, transformers.BertForPreTraining), np.random.default_rng(0)
    ids, segments, lengths = (
        generator.integers(14, size=(3, 9)),
        generator.integers(2, size=(3, 9)),
        np.array([9, 2, 5]),
    )
    real, tokens = np.arange(9) < lengths[:, None], Tokens(14)
    given = {"input_ids": ids, "token_type_ids": segments, "attention_mask": real}
    arguments = {name: torch.tensor(value) for name, value in given.items()}

    filler = loaded(f"bert@hf:{tmp_path}", Signature(tokens, tokens, 9, False, segmented=True))
    hidden = filler(ModelInput.of(Batch(ids, ids[real], real, lengths, segments=segments), CPU)).hidden
    assert_close(filler.head(hidden), theirs(**arguments).prediction_logits[real].log_softmax(-1))

    pooled = Signature(tokens, Classes(2), 9, False, pooled=True, segmented=True)
    query = ModelInput.of(Batch(ids, ids[:, 0], lengths=lengths, segments=segments), CPU)
    assert_close(loaded(f"bert@hf:{tmp_path}", pooled)(query).hidden, theirs.bert(**arguments).pooler_output)

    first, second = loaded(f"sgconv-bert@hf:{tmp_path}", pooled).backbone.layers
    assert isinstance(first.mixer, SGConv)
    assert torch.equal(second.mixer.outward.weight, theirs.bert.encoder.layer[1].attention.output.dense.weight)
    assert torch.equal(first.inward.weight, theirs.bert.encoder.layer[0].intermediate.dense.weight)


@pytest.mark.slow
def test_labels_are_matched_by_name_and_never_by_position(here, tiny_data):
    def scored(name, task="glue-sst2", **fields):
        return seqarena.eval(f"hf:{name}", task, data_dir=tiny_data, set=fields)["results"]["test"]

    kind = transformers.BertForSequenceClassification
    model = save(here / "straight", kind, ["NEGATIVE", "Positive"])
    save(here / "swapped", kind, ["positive", "negative"])
    save(here / "unnamed", kind, ["LABEL_0", "LABEL_1"])
    tokenizer, texts = transformers.AutoTokenizer.from_pretrained(here / "straight"), ["dull", "fine"]
    logits = torch.cat(
        [model(**tokenizer(f"{'very ' * (i % 4)}it is {texts[i % 2]}", return_tensors="pt")).logits for i in range(9)]
    )
    for name, labels in (("straight", torch.arange(9) % 2), ("swapped", 1 - torch.arange(9) % 2)):
        assert scored(name)["loss"] == pytest.approx(torch.nn.functional.cross_entropy(logits, labels).item(), rel=1e-5)
    with pytest.raises(InputError, match="never matched by position"):
        scored("unnamed")
    assert scored("unnamed", **{"model.labels": "positive,negative"}) == scored("swapped")

    save(here / "three", kind, ["contradiction", "neutral", "entailment"])
    with pytest.raises(InputError, match="never matched by position"):
        scored("three", "glue-rte")
    assert scored("three", "glue-rte", **{"model.labels": "not_entailment,not_entailment,entailment"})["count"] == 9


def write_texts(path, column, values):
    texts = (f"{'very ' * (row % 4)}it is a fine film ." for row in range(len(values)))
    path.write_text("\n".join([f"text,{column}", *map("{},{}".format, texts, values)]))
    return path


def test_a_hub_regressor_answers_in_the_units_of_a_user_s_table(here):
    model = save(here / "rater", transformers.BertForSequenceClassification, ["stars"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(here / "rater")
    own = [model(**tokenizer(f"{'very ' * n}it is a fine film .", return_tensors="pt")).logits.item() for n in range(4)]
    table = write_texts(here / "a.csv", "rating", [own[row % 4] + 3 for row in range(60)])
    result = seqarena.eval("hf:rater", table, set={"task.target": "rating", "task.goal": "regression"})
    assert result["results"]["test"]["metrics"]["mae"] == pytest.approx(3, rel=1e-5)

    tuned = seqarena.run(table, "hf:rater", steps=0, set={"task.target": "rating", "task.goal": "regression"})
    with pytest.raises(InputError, match="needs a new training run"):
        seqarena.eval(tuned["path"], set={"task.test_share": 0.5})


def test_a_similarity_regressor_keeps_its_units_on_a_user_s_table(here, tiny_data):
    path = seqarena.run("glue-stsb", "bert", steps=0, set=TINY, data_dir=tiny_data)["path"]
    table = write_texts(here / "a.csv", "target", [100.5 + row % 4 for row in range(60)])
    assert seqarena.eval(path, table, data_dir=tiny_data)["results"]["test"]["metrics"]["mae"] > 90


def test_a_regressor_in_a_user_s_units_is_refused_on_similarity(here, tiny_data):
    table = write_texts(here / "a.csv", "target", [100.5 + row % 4 for row in range(60)])
    path = seqarena.run(table, "bert", steps=0, set=TINY)["path"]
    with pytest.raises(InputError, match="targets are not those of glue-stsb"):
        seqarena.eval(path, "glue-stsb", data_dir=tiny_data)


def test_labels_that_differ_only_in_a_sign_can_be_matched(here):
    save(here / "unnamed", transformers.BertForSequenceClassification, ["LABEL_0", "LABEL_1"])
    table = write_texts(here / "a.csv", "label", ["C", "C++"] * 30)
    straight, swapped = (
        seqarena.eval("hf:unnamed", table, set={"model.labels": labels})["results"]["test"]["metrics"]["accuracy"]
        for labels in ("C,C++", "C++,C")
    )
    assert straight + swapped == pytest.approx(1)


@pytest.mark.slow
def test_a_hub_encoder_is_refused_as_it_is_and_fine_tunes_from_the_same_start(here, tiny_data):
    save(here / "base", transformers.BertForMaskedLM)
    with pytest.raises(InputError, match="no trained classifier"):
        seqarena.eval("hf:base", "glue-sst2", data_dir=tiny_data)
    options = {"data_dir": tiny_data, "steps": 40, "set": {"train.lr": 5e-3, "train.validations": 1}}
    both = seqarena.compare("glue-sst2", "hf:base", seeds=2, **options)["runs"]
    alone = seqarena.run("glue-sst2", "hf:base", seed=1, out="other", **options)
    assert alone["results"] == both[1]["results"]
    assert (alone["pretrained"], alone["results"]["test"]["metrics"]["accuracy"]) == ("hf:base", 1)
    assert seqarena.eval(alone["path"], data_dir=tiny_data)["results"]["test"] == alone["results"]["test"]
    assert seqarena.run("glue-stsb", "bert@hf:base", data_dir=tiny_data, steps=1)["status"] == "done"
    with pytest.raises(InputError, match=r"fix model\.layers"):
        seqarena.run("glue-sst2", "bert@hf:base", data_dir=tiny_data, set={"model.layers": 1})


def test_the_published_sentiment_model_gets_794_of_872(real_data, here):
    name = "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    result = seqarena.eval(name, "glue-sst2", data_dir=real_data, set={"task.length": 512})["results"]["test"]
    assert (result["count"], result["metrics"]["accuracy"]) == (872, 794 / 872)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["bert", "sgconv-bert", "lstm", f"bert+{EXAMPLE_LAYER}"])
def test_a_glue_run_starts_from_the_weights_and_pieces_of_pretraining(model, here, tiny_data):
    (here / "text.txt").write_text("it is very dull , and it is a fine film . " * 60)
    before = seqarena.run("masked-lm", model, steps=2, set=TINY | {"task.corpus": "text.txt"})
    after = seqarena.run("glue-mrpc", before["path"], steps=0, set={"task.length": 12}, data_dir=tiny_data)
    old, new = weights_of(before), weights_of(after)
    shared = [name for name in new if not name.startswith(("head.", "backbone.pooler"))]
    assert all(torch.equal(old[name], new[name]) for name in shared)
    assert after["context"]["tokeniser"] == record_of(before).scoring.protocol["vocabulary"]
    assert after["pretrained"] == f"masked-lm run {before['id']}"
    assert seqarena.eval(after["path"], data_dir=tiny_data)["results"]["test"] == after["results"]["test"]


def test_a_changed_corpus_is_warned_of_and_fine_tuning_needs_none(here, tiny_data):
    corpus = here / "text.txt"
    corpus.write_text("it is very dull , and it is a fine film . " * 60)
    path = seqarena.run("masked-lm", "bert", steps=1, set=TINY | {"task.corpus": "text.txt"})["path"]
    assert "too good" not in str(seqarena.eval(path)["warnings"])
    corpus.write_text("it is a fine film , and it is very dull . " * 70)
    assert "too good" in str(seqarena.eval(path)["warnings"])
    corpus.unlink()
    assert seqarena.run("glue-mrpc", path, steps=0, set={"task.length": 12}, data_dir=tiny_data)["status"] == "done"


def test_what_cannot_be_started_from_is_refused(here, tiny_data):
    path = seqarena.run("glue-sst2", "bert", steps=0, set=TINY, data_dir=tiny_data)["path"]
    for task, fields, message in [
        ("glue-rte", {}, "made for 16 positions"),
        ("glue-rte", {"task.length": 16, "model.width": 8}, r"fix model\.width"),
        ("glue-rte", {"task.length": 16, "task.vocabulary": 99}, "would have no effect"),
        ("ptb-word", {}, "not read as ptb-word is"),
    ]:
        with pytest.raises(InputError, match=message):
            seqarena.run(task, path, set=fields, data_dir=tiny_data)


@pytest.mark.parametrize("layer", ["s4", "s4d", "tcn", "lstm", "gru", "rnn", "transformer", EXAMPLE_LAYER])
def test_any_layer_takes_the_stated_places_and_keeps_its_host_causal(layer):
    signature = Signature(Tokens(11), Tokens(11), 20, next_step=True)
    model = make_model(f"transformer-xl+{layer}", signature, layers=5, pattern="amm").double().eval()
    kept = [isinstance(block.mixer, RelativeAttention) for block in model.backbone.stack.blocks]
    assert kept == [True, False, False, True, False]
    inputs = np.random.default_rng(0).integers(11, size=(2, 20))
    whole, start = (
        model(ModelInput.of(Batch(part, np.empty(0), np.ones(part.shape, bool)), CPU)).hidden.view(2, -1, 12)
        for part in (inputs, inputs[:, :7])
    )
    assert_close(whole[:, :7], start)


@pytest.mark.parametrize(("causal", "length"), [(True, 9), (False, 9), (True, 140), (False, 140)])
def test_relative_attention_is_the_papers_formula(causal, length):
    torch.manual_seed(0)
    layer, x = RelativeAttention(6, 2, 3, causal).double(), torch.randn(length, 6, dtype=torch.float64)
    for bias in (layer.content_bias, layer.distance_bias):
        torch.nn.init.normal_(bias)
    query, (key, value) = layer.query(x).view(-1, 2, 3), layer.key_value(x).view(-1, 2, 2, 3).unbind(1)
    rates, rows = 10_000 ** -(torch.tensor([0, 2, 4], dtype=torch.float64) / 6), []
    for i in range(length):
        seen, scores = list(range(max(0, i - 3), i + 1 if causal else min(length, i + 4))), []
        for j in seen:
            distance = layer.distance(torch.cat([((i - j) * rates).sin(), ((i - j) * rates).cos()])).view(2, 3)
            terms = (query[i] + layer.content_bias[:, 0]) * key[j] + (query[i] + layer.distance_bias[:, 0]) * distance
            scores.append(terms.sum(1) / 3**0.5)
        rows.append((torch.stack(scores).softmax(0)[..., None] * value[seen]).sum(0).flatten())
    assert_close(layer(x[None])[0], layer.outward(torch.stack(rows)))


@pytest.mark.slow
def test_the_hybrid_stands_beside_its_published_figure_and_a_hosted_layer_beside_none(here, tiny_data):
    fields = TINY | {"task.length": 12}
    for model, cited in (("sgconv-bert", True), (f"bert+{EXAMPLE_LAYER}", False)):
        run = seqarena.run("glue-cola", model, steps=0, set=fields, data_dir=tiny_data)
        assert ("Published" in cli("report", run["path"]).stdout) == cited
