"""A corpus of documents or token ids, in the forms in which people hold one."""

import gzip
import json
import math
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow
import pytest
import tokenizers
from official_files import parquet_bytes, write
from own_files import identity, opened, warned
from support import Lookup, score

import seqarena
from seqarena import InputError
from seqarena.datasets.text.subwords import Bytes
from seqarena.own_data.examples.corpus import gathering
from seqarena.own_data.examples.corpus.id_files import read_ids
from seqarena.runs.folder import open_run
from seqarena.tasks.text.token_ids import BareIds
from seqarena.tasks.text.tokenizers import SubwordLexicon

pytestmark = pytest.mark.usefixtures("here")
SPLITS = ("train", "valid", "test")
MARK = "<|endoftext|>"
SMALL = {"task.window": 16, "task.context_probes": 0, "model.width": 8, "train.validations": 1}


def documents(count=20, seed=0):
    """Of 100 bytes each."""
    letters = np.random.default_rng(seed).choice(list("abcdefg,  "), (count, 92))
    return [f"{''.join(row[:50])}\n\n{''.join(row[50:])}é語." for row in letters]


def lines(texts, **columns):
    rows = ({"text": text} | {name: cell(n) for name, cell in columns.items()} for n, text in enumerate(texts))
    return "".join(json.dumps(row) + "\n" for row in rows)


def saved(files):
    for name, content in files.items():
        write(Path(name), content)
    return next(iter(files)).partition("/")[0]


def zstandard(text):
    return pyarrow.compress(text.encode(), "zstd", asbytes=True)


def texts_of(task, split):
    stream = task.stream(split)
    return [task.lexicon.decode(ids[:-1].tolist()) for ids in np.split(stream.ids, stream.documents[:-1])]


D = documents()
FORMS = {
    "JSON Lines": {"a.jsonl": lines(D)},
    "the Pile": {"a.jsonl.zst": zstandard(lines(D[:7], meta=lambda n: {"set": "Web"})) + zstandard(lines(D[7:]))},
    "C4": {"c4-train.0-of-8.json.gz": gzip.compress(lines(D, url=str, timestamp=lambda n: "2019-04-25").encode())},
    "FineWeb": {"a.jsonl": lines(D, id=str, dump=lambda n: "CC", language=lambda n: "en", token_count=int)},
    "gaps": {"a.jsonl": lines([None, *D[:3], "", *D[3:]])},
    "shards": {f"a/shard_{n}.parquet": parquet_bytes(text=D[2 * n - 2 : 2 * n]) for n in range(1, 11)},
    "unmarked strings": {"a.parquet": parquet_bytes(text=[text.encode() for text in D])},
    "files": {f"a/{n}.txt": text for n, text in enumerate(D)} | {"a/README.md": "About.", "a/.hidden.txt": "No."},
    "titles": {f"a/{n:02} {'A train' if n == 3 else 'The test' if n == 5 else 'B'}.txt": t for n, t in enumerate(D)},
    "marks": {"a.txt": MARK.join(D)},
    "marks all round": {"a.txt": MARK + (MARK * 2).join(D) + MARK},
    "CSV": {"a.csv": "text\n" + "".join(f'"{text}"\n' for text in D)},
    "a column of splits": {"a.jsonl": lines(D, split=lambda n: SPLITS[(n >= 14) + (n >= 17)])},
    "folders of splits": {
        "a/train/0.jsonl": lines(D[:14]),
        "a/val.jsonl": lines(D[14:17]),
        "a/test.json": lines(D[17:]),
    },
    "the hub's layout": {
        f"a/data/{split}-00000-of-00001.parquet": parquet_bytes(text=part)
        for split, part in {"train": D[:14], "validation": D[14:17], "test": D[17:]}.items()
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_whole_documents(form, monkeypatch):
    monkeypatch.setattr(gathering, "BLOCK_BYTES", 7)  # so that marks span blocks
    task = opened(saved(FORMS[form]))
    assert [texts_of(task, split) for split in SPLITS] == [D[:14], D[14:17], D[17:]]
    assert identity(task) == identity(opened(saved({"plain.jsonl": lines(D)})))
    assert (task.metrics[0].name, task.context()["tokeniser"]) == ("bits_per_byte", "bpe:2048")


@pytest.mark.parametrize(("fields", "tokens"), [({"tokenizer": "bytes"}, 303), ({"unit": "character"}, 294)])
def test_the_end_of_each_document_is_paid_for_and_has_no_bytes(fields, tokens):
    task = opened(saved(FORMS["JSON Lines"]), **fields)
    size = task.lexicon.size
    result = score(task, Lookup([[1 / size] * size]))
    assert (result.count, result.metrics["bits_per_byte"]) == pytest.approx((tokens, tokens * math.log2(size) / 300))


@pytest.mark.parametrize("fields", [{"unit": "word"}, {"tokenizer": "bpe:300"}])
def test_the_targets_share_out_the_documents_bytes(fields):
    task = opened(saved({"a/train.jsonl": lines(D), "a/test.jsonl": lines(["  ", "a b\r", "\nc  "])}), **fields)
    assert sum(batch.facts["bytes"].sum() for batch in task.eval_batches("test", 2, None)) == 10


@pytest.mark.parametrize(
    ("files", "other"),
    [
        ({"a.jsonl": lines(D, id=str, source=lambda n: "ab"[n % 2])}, "task.target=source"),
        ({"a.jsonl": lines([text * 11 for text in D], topic=lambda n: "ab"[n % 2])}, "task.target=topic"),
        ({f"a/{'ab'[n % 2]}/{n}.txt": text for n, text in enumerate(D)}, "classify"),
        ({"a.npy": None}, "task.goal=next-step"),
    ],
)
def test_what_could_be_another_task_is_asked_about(files, other):
    if "a.npy" in files:
        np.save("a.npy", np.random.default_rng(0).integers(99, size=2000))
    name = "a.npy" if "a.npy" in files else saved(files)
    with pytest.raises(InputError, match=r"task\.unit=token") as error:
        opened(name)
    assert other in str(error.value)
    assert opened(name, unit="token").signature.next_step
    if "=" in other:
        assert opened(name, **dict([other.removeprefix("task.").split("=")])).hub_role != "causal-lm"


def test_labelled_texts_and_measured_counts_stay_what_they_were():
    for column in ("label", "topic", "language"):
        assert opened(saved({"a.jsonl": lines(D, **{column: lambda n: "ab"[n % 2]})})).signature.pooled
    np.save("a.npy", (500 + 300 * np.sin(np.arange(2000) / 9)).astype(np.uint16))
    assert opened("a.npy").metrics[0].name == "mse"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a/0.jsonl": lines(D), "a/0.jsonl.gz": gzip.compress(lines(D).encode())}, "may be the same text"),
        ({"a/0.jsonl": lines(D), "a/1.jsonl": lines(D), "a/more.txt": "More."}, "not be read: more.txt"),
        ({"a/0.jsonl": lines(D), "a/input.txt": "More."}, "not be read: input.txt"),
        ({"a/0.txt": D[0], "a/1.txt": D[1], "a/2.rst": D[2], "a/README.rst": D[3]}, "not be read: 2.rst. "),
        ({"a.jsonl": lines(D, split=lambda n: "train" if n else "eval")}, "'split' is 'eval'"),
        ({"a.txt": "é ".join(D * 600).encode()[:-2]}, "broken character at its end"),
        ({"a/0.jsonl": lines(D), "a/val.jsonl": lines(D)}, "the split of 0.jsonl is unclear"),
        ({"a/0.jsonl": lines(D), "a/1.jsonl": '{"other": 1}\n'}, "1.jsonl has no column of texts"),
        ({"a.jsonl": lines(D, remark=lambda n: "seen")}, "on its texts, add --set task.unit=token"),
        ({"a.jsonl": lines([*D, 7])}, "line 21: 'text' is '7', and no text"),
        ({"a.jsonl.zst": zstandard(lines(D))[:-9]}, "cut off"),
        ({"a.bin": bytes(range(256)) * 9 + b"\0"}, "ends within a token id"),
        ({"a.bin": np.random.default_rng(0).normal(size=999).astype("<f4").tobytes()}, "floats"),
        ({"a.bin": np.random.default_rng(0).integers(-99, 99, 2000, "<i2").tobytes()}, "signed"),
        ({"a.bin": np.random.default_rng(0).integers(30, size=4000, dtype="u1").tobytes()}, "single bytes"),
        ({"a.bin": b"PK\x03\x04" + bytes(900)}, "PyTorch"),
        ({"a.bin": np.r_[20240520, 1, 900, [0] * 253, 1:300].astype("<i4").tobytes()}, "promises 900 token ids"),
        ({"a.jsonl": '{"input_ids": [1, 2]}\n{"input_ids": [1, -100]}\n'}, "line 2: it holds other values"),
    ],
)
def test_what_would_be_lost_or_misread_is_refused(files, message):
    with pytest.raises(InputError, match=message):
        opened(saved(files)).size("test")


def test_a_folder_of_documents_names_the_files_that_it_leaves_out(capsys):
    opened(saved(FORMS["files"] | {"a/notice.txt": "A document.", "a/code/x.py": "pass"})).size("test")
    assert "Files left out: README.md, code/x.py, notice.txt." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "fields", "message"),
    [
        (lines(D), {"unit": "token"}, "holds JSON Lines"),
        ("\r\n\r\n".join(D), {"separator": "\n\n\n"}, "does not have"),
    ],
)
def test_a_text_that_is_not_what_its_fields_say_is_refused(content, fields, message):
    with pytest.raises(InputError, match=message):
        opened(saved({"a.txt": content}), **fields).size("test")


def test_a_corpus_that_changes_under_a_command_is_not_scored_on_the_new_bytes(here, monkeypatch):
    monkeypatch.setenv("SEQARENA_CACHE", str(here / "own cache"))
    opened(saved(FORMS["JSON Lines"]), tokenizer="bytes").size("test")
    shutil.rmtree(here / "own cache")  # a notebook goes on after that
    stream = opened("a.jsonl", tokenizer="bytes").stream("test")
    opened(saved({"a.jsonl": lines(text.replace("a", "é") for text in D)}), tokenizer="bytes").size("test")
    with pytest.raises(InputError, match="The corpus was changed"):
        stream.facts(np.arange(3))


def test_a_copied_document_is_left_out_and_the_others_stay_apart():
    fresh = documents(2, 1)
    task = opened(saved({"a/train.jsonl": lines(D), "a/test.jsonl": lines([D[0], fresh[0], D[1], D[2], fresh[1]])}))
    assert texts_of(task, "test") == fresh
    assert len(texts_of(task, "test/copies=included")) == 5


def test_a_large_corpus_holds_out_no_more_than_is_needed():
    many = documents(200)
    task = opened(saved({"a.jsonl": lines(many)}), held_out=1010, tokenizer="bytes")
    assert [texts_of(task, split) for split in SPLITS] == [many[:180], many[180:190], many[190:]]
    task = opened(saved({"b/train.jsonl": lines(documents(20, 1)), "b/test.jsonl": lines(many)}), held_out=1010)
    assert texts_of(task, "test") == many[:10]
    assert "only the first 5.0% of the test split" in warned(task)


def test_documents_that_are_too_few_to_stay_whole_are_cut(capsys):
    task = opened(saved({"a.jsonl": lines(["".join(D[:1]), "".join(D[1:])])}), tokenizer="bytes")
    assert [task.size(split) for split in SPLITS] == pytest.approx([1400, 300, 300], rel=0.1)
    assert "too few or too unequal" in capsys.readouterr().err


IDS = np.c_[np.random.default_rng(0).integers(50_000, size=(40, 31)), [50256] * 40]


def llmc(ids, header=(20240520, 1), dtype="<u2"):
    return np.r_[*header, ids.size, [0] * 253].astype("<i4").tobytes() + ids.astype(dtype).tobytes()


ID_FORMS = {
    "nanoGPT": lambda: saved({"a/train.bin": IDS.astype("<u2").tobytes(), "a/meta.pkl": "never loaded"}),
    "uint32": lambda: saved({"a.bin": IDS.astype("<u4").tobytes()}),
    "int64": lambda: saved({"a.bin": IDS.tobytes()}),
    "llm.c": lambda: saved(
        {"a/x_train_1.bin": llmc(np.r_[50256, IDS.ravel()[:99]]), "a/x_train_2.bin": llmc(IDS.ravel()[99:])}
    ),
    "Llama's": lambda: saved({"a.bin": llmc(IDS, (20240801, 7), "<u4")}),
    "NumPy": lambda: np.save("a.npy", IDS.ravel().astype(">u2")) or "a.npy",
    "a matrix": lambda: np.save("a.npy", IDS.reshape(-1, 20)) or "a.npy",
    "packed": lambda: saved(
        {"a.parquet": parquet_bytes(**dict.fromkeys(["input_ids", "labels"], IDS.reshape(-1, 20).tolist()))}
    ),
    "floats": lambda: saved({"a.parquet": parquet_bytes(input_ids=IDS.astype(float).tolist())}),
    "CSV": lambda: saved({"a.csv": "input_ids\n" + "".join(f'"{row}"\n' for row in IDS.tolist())}),
    "padded": lambda: saved(
        {"a.parquet": parquet_bytes(input_ids=np.c_[IDS, IDS].tolist(), attention_mask=[[1] * 32 + [0] * 32] * 40)}
    ),
}


@pytest.mark.parametrize("form", ID_FORMS)
def test_token_ids_stay_as_they_are_and_are_scored_per_token(form):
    task = opened(ID_FORMS[form]())
    assert [task.stream(split).ids.tolist() for split in SPLITS] == [
        p.ravel().tolist() for p in np.split(IDS, [28, 34])
    ]
    assert task.stream("test").documents.tolist() == list(range(32, 193, 32))
    assert ([metric.name for metric in task.metrics], task.lexicon.size) == (["nll", "perplexity"], 50257)


@pytest.mark.parametrize("dtype", ["<u2", "<u4", "<i8"])
@pytest.mark.parametrize("size", [2, 4, 65, 2048, 65_000])
def test_the_width_of_ids_without_a_header_is_found_for_any_vocabulary(size, dtype):
    for ids in (
        np.random.default_rng(0).integers(size, size=3000),
        (np.random.default_rng(0).zipf(1.3, 3000) - 1) % size,
    ):
        ids.astype(dtype).tofile("a.bin")
        assert next(read_ids(Path("a.bin"))).tolist() == ids.tolist()


@pytest.mark.parametrize(
    ("kind", "text", "ids"), [("tokenizer", "the cat", [259, 221, 67, 257]), ("ids", "1 0", [2, 1, 0])]
)
def test_stored_symbols_read_as_they_did(kind, text, ids):
    stored = json.loads((Path(__file__).parents[2] / "samples/symbols-1.json").read_text())[kind]
    read = BareIds.from_json if kind == "ids" else partial(SubwordLexicon.from_json, unit=None)
    assert (read(stored).encode(text).tolist(), read(stored).fitted()) == (ids, {kind: stored})
    for change, message in {"format": "has format", "counts": "is damaged"}.items():
        with pytest.raises(InputError, match=message):
            read(stored | {change: 2})


def test_rows_of_ids_that_differ_in_length_are_documents():
    rows = [row[: 20 + n % 3].tolist() for n, row in enumerate(IDS % 90)]
    task = opened(saved({"a.parquet": parquet_bytes(input_ids=rows)}))
    assert task.stream("test").ids.tolist() == [each for row in rows[34:] for each in (*row, 90)]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("name", ["a.npy", "a.parquet"])
def test_padding_without_a_mask_is_not_scored(name, side):
    rows = np.where(np.arange(32) < 20 + np.arange(40)[:, None] % 5, 1 + IDS % 90, 0)[:, ::side]
    np.save(name, rows) if name == "a.npy" else saved({name: parquet_bytes(input_ids=rows.tolist())})
    with pytest.raises(InputError, match=r"task\.separator=0"):
        opened(name, unit="token").size("test")
    task = opened(name, separator=0)
    assert sum(map(task.size, SPLITS)) == np.count_nonzero(rows) + 40 - (side < 0)


def test_gpt_2_s_ids_are_not_counted_in_another_tokeniser_s_bytes():
    IDS.astype("<u2").tofile("a.bin")
    tokenizers.Tokenizer(tokenizers.models.WordLevel({str(n): n for n in range(50_300)}, "0")).save("tokenizer.json")
    with pytest.raises(InputError, match="in this one that is text"):
        opened("a.bin", tokenizer="tokenizer.json").size("test")


def test_ids_with_their_tokeniser_score_as_their_text_does():
    write(Path("tokenizer.json"), Bytes().document)
    np.array([each for text in D for each in (*text.encode(), 256)], "<u2").tofile("a.bin")
    table = np.random.default_rng(0).dirichlet([1] * 257, 257)
    ids, text = (
        score(opened(name, tokenizer="tokenizer.json"), Lookup(table)) for name in ("a.bin", saved(FORMS["CSV"]))
    )
    assert ids.metrics["bits_per_byte"] == pytest.approx(text.metrics["bits_per_byte"])
    IDS.astype("<u2").tofile("b.bin")
    for name, message in {
        "bytes": "has only 257 tokens",
        "bpe:300": "not those of symbols that seqarena learns",
    }.items():
        with pytest.raises(InputError, match=message):
            opened("b.bin", tokenizer=name).size("test")


@pytest.mark.slow
@pytest.mark.parametrize(("model", "history"), [("attention", "windows"), ("gru", "carried")])
def test_a_document_s_score_does_not_depend_on_the_others(model, history):
    tests = [text[:size] for text, size in zip(documents(5, 1), (9, 70, 16, 33, 50), strict=True)]
    fields = SMALL | {"task.tokenizer": "bytes", "task.history": history}
    name = saved({"a/train.jsonl": lines(D), "a/test.jsonl": lines(tests)})
    run = seqarena.run(name, model, preset="quick", steps=2, set=fields)

    def nats(number, texts):
        name = saved({f"{number}/train.jsonl": lines(D), f"{number}/test.jsonl": lines(texts)})
        result = seqarena.eval(run["path"], name)["results"]["test"]
        return result["metrics"]["nll"] * result["count"]

    whole = run["results"]["test"]
    assert nats(0, tests[:2]) + nats(1, tests[:1:-1]) == pytest.approx(
        whole["metrics"]["nll"] * whole["count"], rel=1e-6
    )
    record = open_run(run["path"]).record
    assert record.cost.passes == pytest.approx(record.cost.train_targets / (17 * 101))
    (page,) = (file for file in seqarena.report(formats=["md"])["files"] if file.endswith(".md"))
    assert f"Passes over the training text: {record.cost.passes:.2g}." in Path(page).read_text()


@pytest.mark.slow
def test_a_run_keeps_its_tokeniser_and_is_not_reused_for_another_of_that_name():
    name, fields, paths = saved(FORMS["JSON Lines"]), SMALL | {"task.tokenizer": "tokenizer.json"}, []
    for document in (opened(name, tokenizer="bpe:270").lexicon.tokenizer.document, Bytes().document):
        write(Path("tokenizer.json"), document)
        paths.append((run := seqarena.run(name, "gru", preset="quick", steps=1, set=fields))["path"])
    Path("tokenizer.json").unlink()
    assert paths[0] != paths[1]
    assert seqarena.eval(paths[1])["results"]["test"]["metrics"] == pytest.approx(run["results"]["test"]["metrics"])
    assert seqarena.predict(paths[0], "ab")["probabilities"]


@pytest.mark.slow
def test_a_run_on_bare_ids_is_scored_again_and_reads_no_text():
    (IDS % 90).astype("<u2").tofile("a.bin")
    run = seqarena.run("a.bin", "gru", preset="quick", steps=1, set=SMALL)
    assert seqarena.eval(run["path"])["results"]["test"]["metrics"] == pytest.approx(run["results"]["test"]["metrics"])
    assert seqarena.predict(run["path"], "3 4")["probabilities"]
    with pytest.raises(InputError, match="cannot read text"):
        seqarena.eval(run["path"], saved(FORMS["JSON Lines"]))
