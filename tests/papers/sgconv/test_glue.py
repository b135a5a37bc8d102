import re
import unicodedata
import zipfile

import numpy as np
import pyarrow.parquet
import pytest
from glue_files import table
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from support import cli_json, make_task

import seqarena
from seqarena.core.batch import Batch, Scored
from seqarena.core.task import BatchRequest
from seqarena.datasets.store import DataStore
from seqarena.metrics.accumulator import MetricAccumulator
from seqarena.papers.sgconv.glue.reader import load_glue
from seqarena.presets.library import suites
from seqarena.tasks.text.wordpiece import FIRST, MASK, SEPARATOR, UNKNOWN, WordPieces

GLUE = suites()["glue"].tasks
SMALL = {"model.width": 16, "model.embedding": 16, "model.dropout": 0, "train.lr": 1e-2, "train.validations": 1}
ORACLES = {
    "accuracy": metrics.accuracy_score,
    "f1": metrics.f1_score,
    "matthews": metrics.matthews_corrcoef,
    "mse": metrics.mean_squared_error,
    "pearson": lambda true, answered: stats.pearsonr(true[:, 0], answered[:, 0])[0],
    "spearman": lambda true, answered: stats.spearmanr(true[:, 0], answered[:, 0])[0],
}
OFFICIAL = {
    "cola": {"matthews"},
    "mrpc": {"f1", "accuracy"},
    "qqp": {"f1", "accuracy"},
    "stsb": {"pearson", "spearman"},
}


def write(folder, name, text, **options):
    (folder / "glue" / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / "glue" / name).write_text(text, **options)
    return DataStore(folder)


@pytest.mark.parametrize("name", GLUE)
def test_metrics_over_uneven_batches_agree_with_scikit_learn_and_scipy(name):
    task, generator = make_task(name), np.random.default_rng(0)
    if name == "glue-stsb":  # with ties on both sides
        true = generator.integers(0, 11, (101, 1)) / 2
        answered = (true + generator.normal(size=true.shape)).round(1)
    else:
        true = generator.integers(task.targets.size, size=101)
        answered = np.where(generator.random(101) < 0.6, true, generator.integers(task.targets.size, size=101))
    tally = MetricAccumulator(task.metrics)
    for part in np.split(np.arange(101), [1, 40, 47]):
        loss = np.square(true[part] - answered[part]).ravel()
        tally.add(Scored(Batch(np.zeros((len(part), 1)), true[part]), loss, answered[part]))
    values = {metric: value for metric, value in tally.values().items() if metric != "nll"}
    assert OFFICIAL.get(name.removeprefix("glue-"), {"accuracy"}) <= values.keys()
    assert values == pytest.approx({metric: ORACLES[metric](true, answered) for metric in values}, abs=1e-12)


@pytest.mark.parametrize(
    ("task", "rows"),
    {
        "cola": {"train": 8551, "dev": 1043, "test": 1063},
        "sst2": {"train": 67349, "dev": 872, "test": 1821},
        "mrpc": {"train": 3668, "dev": 408, "test": 1725},
        "stsb": {"train": 5749, "dev": 1500, "test": 1379},
        "rte": {"train": 2490, "dev": 277, "test": 3000},
        "wnli": {"train": 635, "dev": 71, "test": 146},
        "qnli": {"train": 320, "dev": 5463, "test": 5463},
        "qqp": {"train": 5000, "dev": 9},
        "mnli": {"train": 480},
    }.items(),
)
def test_the_real_files_have_their_stated_rows(task, rows, real_data):
    found = {part: load_glue(DataStore(real_data), f"{task}/{part}") for part in rows}
    samples = {part for part, texts in found.items() if texts.provenance.origin == "subset"}
    assert {part: len(texts) for part, texts in found.items()} == rows
    assert all(texts.provenance.origin != "modified" for texts in found.values())
    assert samples == {"qnli": {"train"}, "qqp": {"train", "dev"}, "mnli": {"train"}}.get(task, set())


def test_mrpc_from_its_corpus_equals_the_ready_files(real_data, tmp_path):
    for name in ("msr_paraphrase_train.txt", "msr_paraphrase_test.txt", "dev_ids.tsv"):
        store = write(tmp_path, f"MRPC/{name}", (real_data / "glue/glue_data/MRPC" / name).read_text())
    for part in ("train", "dev", "test"):
        assert load_glue(store, f"mrpc/{part}").provenance == load_glue(DataStore(real_data), f"mrpc/{part}").provenance


@pytest.mark.parametrize("options", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}, {"encoding": "utf-16"}])
def test_a_lone_quote_swallows_no_row(tmp_path, options):
    store = write(tmp_path, "SST-2/dev.tsv", 'sentence\tlabel\ngood \t1\n" bad\t0\nso-so "\t1\n\n', **options)
    texts = load_glue(store, "sst2/dev")
    assert (texts.rows, texts.targets.tolist()) == ([("good",), ('" bad',), ('so-so "',)], [1, 0, 1])


@pytest.mark.parametrize(
    ("task", "file", "text", "message"),
    [
        ("sst2", "SST-2", "sentence\tlabel\na\t1\nb\tc\t0\n", "line 3 has 3 tab-separated fields"),
        ("sst2", "SST-2", "sentence\tlabel\na\t2\n", "line 2 has the label '2'"),
        ("sst2", "SST-2", "sentence,label\na,1\n", "names no tab-separated column 'sentence'"),
        ("sst2", "SST-2", "sentence\tlabel\n", "holds no examples"),
        ("sst2", "SST-2", "", "it is empty"),
        ("sst2", "SST-2", "sentence\tlabel\n\t1\n \t0\n", "one of its columns of text is empty"),
        ("rte", "RTE", "sentence1\tsentence2\tlabel\na\tb\t1\n", "not one of entailment, not_entailment"),
        ("stsb", "STS-B", "sentence1\tsentence2\tscore\na\tb\tnan\n", "not a number from 0 to 5"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, task, file, text, message):
    with pytest.raises(seqarena.InputError, match=message):
        load_glue(write(tmp_path, f"{file}/dev.tsv", text), f"{task}/dev")


def test_parquet_and_tsv_are_the_same_data(tmp_path):
    from_table = load_glue(write(tmp_path / "a", "MNLI/dev_matched.tsv", table("MNLI", 5)), "mnli/dev_matched")
    premises, hypotheses = zip(*from_table.rows, strict=True)
    (tmp_path / "b/glue/mnli").mkdir(parents=True)
    pyarrow.parquet.write_table(
        pyarrow.table({"premise": premises, "hypothesis": hypotheses, "label": [0, 1, 2, 0, 1]}),
        tmp_path / "b/glue/mnli/validation_matched-00000-of-00001.parquet",
    )
    assert load_glue(DataStore(tmp_path / "b"), "mnli/dev_matched").provenance == from_table.provenance


def test_validation_is_held_out_of_training_and_of_the_vocabulary(tiny_data):
    task = make_task("glue-rte", tiny_data)
    train, valid = (set(task.examples(split).rows) for split in ("train", "valid"))
    assert (len(train), len(valid), len(train | valid)) == (54, 6, 60)
    numbers = {row[0].split()[3] for row in valid if len(row[0].split()[3]) > 1}
    assert numbers
    assert not numbers & set(task.tokenizer.tokens)


def test_word_pieces_are_the_longest_that_match():
    pieces = WordPieces(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "un", "u", "##n", "##do", "##d", "##ing", "'"])
    assert pieces.pieces(["Úndoing und'", "unx", "[SEP]"]) == [[5, 8, 10, 5, 9, 11], [UNKNOWN], [UNKNOWN] * 3]


@given(st.lists(st.integers(0, 20), min_size=1, max_size=2), st.integers(8, 30))
def test_a_row_fits_and_the_longer_text_is_cut_first(sizes, length):
    pieces = WordPieces.fit({"a": 1}, 64)
    ((ids, segments, cut),) = pieces.rows([["a " * size for size in sizes]], length)
    kept = list(sizes)
    while sum(kept) + len(kept) + 1 > length:
        kept[0 if kept[0] > kept[-1] else -1] -= 1
    assert ids == [FIRST, *(index for size in kept for index in [*pieces.pieces(["a"])[0] * size, SEPARATOR])]
    assert (segments.count(0), len(segments), cut) == (kept[0] + 2, len(ids), kept != sizes)


def test_masked_windows_are_the_text_in_order_with_berts_shares(tmp_path):
    words = np.random.default_rng(0).choice(["cat", "cats.", "undo", "x"], 20_000).tolist()
    (tmp_path / "text.txt").write_text(" ".join(words))
    task = make_task("masked-lm", corpus=str(tmp_path / "text.txt"), length=102)
    batch = task.batch("train", np.arange(task.size("train")))
    whole = batch.inputs.copy()
    whole[batch.scored] = batch.targets
    expected = task.tokenizer.pieces([" ".join(words[:18_000])])[0]
    assert whole[:, 1:-1].ravel().tolist() == expected[: len(expected) // 100 * 100]
    assert (set(batch.scored.sum(axis=1)), batch.scored[:, [0, -1]].any()) == ({15}, False)
    shown = batch.inputs[batch.scored]
    assert ((shown == MASK).mean(), (shown == batch.targets).mean()) == pytest.approx((0.8, 0.1), abs=0.03)
    assert np.array_equal(task.batch("test", np.array([0, 3])).inputs[1], task.batch("test", np.array([3])).inputs[0])
    first, again, second = (task.train_batches(BatchRequest(0, step, 4))[0].inputs for step in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, second)


def test_the_warning_about_cut_examples_counts_both_sets_of_mnli(tiny_data):
    (warning,) = make_task("glue-mnli", tiny_data, length=8).warnings("test")
    assert warning.startswith("16 of the 16 test examples")


@pytest.mark.slow
def test_all_nine_train_and_make_a_submission(here, tiny_data):
    runs = seqarena.compare("glue", "bert", preset="quick", seeds=1, steps=60, trials=0, set=SMALL, data_dir=tiny_data)[
        "runs"
    ]
    results = {run["task"]: run["results"] for run in runs}
    assert [results["glue-mnli"][name]["count"] for name in ("test", "test/genres=mismatched")] == [9, 7]
    assert all(next(iter(each["test"]["metrics"].values())) > 0.98 for each in results.values())
    assert None not in cli_json("submission", "runs", "--to", "glue.zip", "--data-dir", tiny_data)["files"].values()
    with zipfile.ZipFile("glue.zip") as archive:
        files = {name: archive.read(name).decode().splitlines() for name in archive.namelist()}
    assert len(files) == 11
    assert files["MNLI-mm.tsv"][:4] == ["index\tprediction", "0\tentailment", "1\tneutral", "2\tcontradiction"]
    assert (files["RTE.tsv"][2], files["CoLA.tsv"][2], len(files["AX.tsv"])) == ("1\tnot_entailment", "1\t1", 5)
    assert re.fullmatch(r"1\t[45]\.\d+", files["STS-B.tsv"][2])
    (rte,) = (run["path"] for run in runs if run["task"] == "glue-rte")
    assert seqarena.predict(rte, input="a film in 3 parts . ||| it is fine")["answer"] == "not_entailment"


def test_the_official_number_of_rows_with_other_content_is_not_official(tmp_path):
    found = load_glue(write(tmp_path, "SST-2/dev.tsv", table("SST-2", 872)), "sst2/dev").provenance
    assert (found.origin, found.note) == ("modified", "the official number of examples, but other content")


def test_a_corpus_is_the_same_text_however_it_was_saved(tmp_path):
    text, found = "".join(f"the café's naïve owner {number} .\n" for number in range(40)), set()
    forms = [text.encode(encoding) for encoding in ("utf-8", "cp1252", "utf-16", "utf-16-le")]
    for number, content in enumerate([*forms, unicodedata.normalize("NFD", text).encode()]):
        (tmp_path / f"{number}.txt").write_bytes(content)
        found.add(make_task("masked-lm", corpus=str(tmp_path / f"{number}.txt"), length=8).provenance("test"))
    assert len(found) == 1


def test_a_user_is_not_told_to_delete_their_corpus(tmp_path):
    (tmp_path / "text.txt").write_bytes(bytes(range(1, 256)))
    with pytest.raises(seqarena.InputError, match=r"known encoding\. Save it as UTF-8\.$"):
        make_task("masked-lm", corpus=str(tmp_path / "text.txt")).size("train")
