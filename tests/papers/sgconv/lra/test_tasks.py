import shutil

import long_range_files as files
import numpy as np
import pytest
from official_files import write
from support import make_model, make_task, record_of, same_weights, score

import seqarena
from seqarena.core.task import BatchRequest
from seqarena.papers.sgconv.lra.readers.listops import SYMBOLS, encode, evaluate, subexpressions
from seqarena.papers.sgconv.lra.tasks.listops import ListOps

SMALL = {"model.width": 6, "train.validations": 1}


def train(task, data_dir, model="tcn", steps=1, **fields):
    return seqarena.run(task, model, preset="quick", steps=steps, set=SMALL | fields, data_dir=data_dir)


def texts(batch):
    return [bytes(row[:length].tolist()) for row, length in zip(batch.inputs, batch.lengths, strict=True)]


def test_byte_3999_reaches_the_model_and_the_share_cut_off_is_reported(tmp_path):
    files.write_imdb(tmp_path, count=9)
    write(tmp_path / "imdb/aclImdb/test/pos/50_9.txt", "a" * 3999 + "Z" + "a" * 1000)
    task = make_task("lra-text", tmp_path)
    batch = next(task.eval_batches("test", 4, None))
    assert (batch.inputs[0, 3999], batch.lengths[0]) == (ord("Z"), 4096)
    assert task.warnings("test") == ["1 of the 10 test sequences (10.0%) are cut off after 4,096 bytes"]


def test_a_limit_takes_the_first_examples_which_mix_the_labels(tmp_path):
    files.write_imdb(tmp_path, count=200)
    task = make_task("lra-text", tmp_path)
    first = task.batch("test", np.arange(50))
    assert sorted(text for batch in task.eval_batches("test", 7, 50) for text in texts(batch)) == sorted(texts(first))
    assert 15 < first.targets.sum() < 35


@pytest.mark.parametrize("name", ["lra-text", "lra-image", "lra-pathfinder", "lra-retrieval", "speech-commands"])
def test_the_splits_share_no_example(name, tiny_data):
    task = make_task(name, tiny_data)
    batches = [batch for split in ("train", "valid", "test") for batch in task.eval_batches(split, 1, None)]
    assert len({batch.inputs.tobytes() for batch in batches}) == len(batches)


def test_test_labels_do_not_bear_on_training_or_selection(here):
    files.write_imdb(here / "a")
    shutil.copytree(here / "a", here / "b")
    for old, new in (("pos", "was"), ("neg", "pos"), ("was", "neg")):
        (here / "b/imdb/aclImdb/test" / old).rename(here / "b/imdb/aclImdb/test" / new)
    fields = {"steps": 12, "preset": "quick", "set": SMALL | {"train.validations": 3, "train.lr": 0.03}}
    a, b = (seqarena.run("lra-text", "tcn", data_dir=here / name, out=here / f"{name}-runs", **fields) for name in "ab")
    assert same_weights(a, b)
    assert sum(run["results"]["test"]["metrics"]["accuracy"] for run in (a, b)) == pytest.approx(1)


@pytest.mark.parametrize(("name", "count"), [("lra-text", 40), ("lra-retrieval", 12), ("lra-listops", 12)])
def test_batching_and_padding_leave_the_score_alone(name, count, tiny_data):
    task = make_task(name, tiny_data)
    model = make_model("tcn", task.signature)
    alone, together = (score(task, model, batch_size=size) for size in (1, 7))
    assert alone.count == together.count == count
    assert alone.metrics == pytest.approx(together.metrics, rel=1e-5)


def test_a_pair_lies_in_consecutive_rows(tiny_data):
    (batch,) = make_task("lra-retrieval", tiny_data).train_batches(BatchRequest(0, 0, 8))
    rows = texts(batch)
    assert [first == second for first, second in zip(rows[::2], rows[1::2], strict=True)] == batch.targets.tolist()


def test_generated_and_easier_data_is_named_in_the_result(here):
    run = train("lra-pathfinder", None, **{"task.eval_size": 8, "task.train_size": 8})
    assert {data["origin"] for data in run["data"].values()} == {"generated"}
    assert "an easier task than the published one (dashes=" in record_of(run).warnings[0]
    assert make_task("lra-pathx", source="generated").warnings("test") == []


@pytest.mark.parametrize("name", ["lra-listops", "lra-pathfinder", "lra-pathx"])
def test_paper_needs_the_official_files_and_planning_generates_no_split(name, here, monkeypatch):
    with pytest.raises(seqarena.InputError, match=r"lra_release\.gz.*task\.source=generated"):
        seqarena.run(name, "tcn", preset="paper")
    task = make_task(name, source="generated")
    source, counts = task.examples("train"), []
    draw = source.draw
    monkeypatch.setattr(source, "draw", lambda generator, count: counts.append(count) or draw(generator, count))
    task.provenance("train"), task.size("train"), task.warnings("train")
    assert 0 < sum(counts) < source.block_size


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("lra-listops", {"task.source": "official", "task.longest": 1500}, "needs task.source=generated"),
        ("lra-listops", {"task.shortest": 90}, "at least twice"),
        ("lra-pathfinder", {"task.skip_unreadable": True}, "needs task.source=official"),
        ("lra-pathfinder", {"task.source": "official", "task.dashes": 5}, "Set it to 14"),
    ],
)
def test_fields_that_cannot_apply_are_refused(name, fields, message, here, tiny_data):
    with pytest.raises(seqarena.InputError, match=message):
        train(name, tiny_data, **fields)


def test_skipped_pictures_are_counted_in_the_result(tmp_path):
    files.write_pathfinder(tmp_path)
    write(tmp_path / files.LRA / "pathfinder32/curv_contour_length_14/imgs/0/sample_7.png", "")
    (warning,) = make_task("lra-pathfinder", tmp_path, skip_unreadable=True).warnings("test")
    assert "1 in all" in warning
    assert "sample_7.png" in warning


@pytest.mark.parametrize(
    ("trained", "other"), [("lra-text", "lra-retrieval"), ("lra-image", "smnist"), ("lra-image", "speech-commands-10")]
)
def test_weights_are_not_scored_on_a_task_that_merely_has_their_sizes(trained, other, here, tiny_data):
    with pytest.raises(seqarena.InputError, match=f"not those of {other}"):
        seqarena.eval(train(trained, tiny_data)["path"], task=other, data_dir=tiny_data)


def test_predict_reads_reviews_expressions_and_pictures(here, tiny_data):
    reviews = train("lra-text", tiny_data, steps=40, **{"train.lr": 0.03})["path"]
    assert seqarena.predict(reviews, "Splendid test 3.<br />the cat dog")["answer"] == "positive"
    lists = train("lra-listops", tiny_data, **{"task.source": "official"})["path"]
    assert seqarena.predict(lists, "[max 1 [min 5 2] 7]")["expected"] == "7"
    picture = write(here / "own.png", files.png_bytes(np.zeros((50, 40, 3), np.uint8)))
    assert len(seqarena.predict(train("lra-image", tiny_data)["path"], str(picture))["probabilities"]) == 3
    for text in ("[MAX 1", "] [MIN", "[MAX ]", "1 2", ""):
        with pytest.raises(seqarena.InputError, match="Cannot read the input"):
            seqarena.predict(lists, text)


@pytest.mark.parametrize(
    ("name", "dashes", "accuracy"), [("lra-pathfinder", 2, 0.95), ("lra-pathfinder", 6, 0.59), ("lra-pathx", 6, 0.82)]
)
def test_chance_on_generated_curves_is_what_the_distance_between_the_discs_gives(name, dashes, accuracy):
    task = make_task(name, source="generated", dashes=dashes, distractors=0, eval_size=1000)
    scored = [task.baseline_scores(batch) for batch in task.eval_batches("test", 250, None)]
    right = np.concatenate([each.answers == each.batch.targets for each in scored])
    assert right.mean() == pytest.approx(accuracy, abs=0.04)
    assert np.mean([each.loss for each in scored]) < np.log(2)


def test_training_crops_a_review_anywhere_and_hides_whole_words_but_scoring_does_neither(tmp_path):
    files.write_imdb(tmp_path, count=20)
    review = " ".join(f"w{number:03}" for number in range(200)).encode()
    for index, path in enumerate((tmp_path / "imdb/aclImdb/train").glob("*/*.txt")):
        path.write_bytes(review + b"!" * index)

    def seen(**aids):
        task = make_task("lra-text", tmp_path, length=len(review), **aids)
        assert {text for batch in task.eval_batches("valid", 4, None) for text in texts(batch)} == {review}
        assert task.protocol() == {"length": len(review)}
        return [text for step in range(20) for text in texts(task.train_batches(BatchRequest(0, step, 6))[0])]

    assert set(seen()) == {review}
    starts = [review.index(text) for text in seen(crop=100) if len(text) == 100]
    assert len(starts) == len(seen())
    assert min(starts) < 100 < 800 < max(starts)
    words = [pair for text in seen(masked_words=0.25) for pair in zip(text.split(), review.split(), strict=True)]
    assert all(word in (true, b"\xff" * 4) for word, true in words)
    assert np.mean([word != true for word, true in words]) == pytest.approx(0.25, abs=0.02)


def test_the_lists_within_an_expression_are_found_by_their_length():
    def within(shortest, longest):
        ids = np.frombuffer(encode("[MAX 1 [MIN 5 [SM 2 3 ] ] [MED 7 8 9 ] ]"), np.uint8)
        return {" ".join(SYMBOLS[each] for each in part) for part in subexpressions(ids, shortest, longest)}

    assert within(0, 4) == {"[SM 2 3 ]"}
    assert within(4, 7) == {"[MED 7 8 9 ]", "[MIN 5 [SM 2 3 ] ]"}
    assert within(7, 15) == {"[MAX 1 [MIN 5 [SM 2 3 ] ] [MED 7 8 9 ] ]"}


def test_listops_eases_in_on_parts_of_its_own_training_examples():
    sizes = {"source": "generated", "train_size": 64}
    plain, eased = make_task("lra-listops", **sizes), make_task("lra-listops", subexpressions=0.5, **sizes)
    (whole,) = plain.train_batches(BatchRequest(0, 1, 16, progress=0))
    for progress, longest in ((0, 16), (0.25, 192)):
        (batch,) = eased.train_batches(BatchRequest(0, 1, 16, progress=progress))
        assert longest / 2 < batch.lengths.min() < batch.lengths.max() <= longest
        assert all(any(part in text for text in texts(whole)) for part in texts(batch))
        assert batch.targets.tolist() == list(map(evaluate, texts(batch)))
    assert texts(*eased.train_batches(BatchRequest(0, 1, 16, progress=0.5))) == texts(whole)
    assert (eased.protocol(), eased.warnings("test")) == (plain.protocol(), [])


def test_easing_in_follows_the_budget(here, monkeypatch):
    asked, make = {}, ListOps.train_batches

    def watched(self, request):
        asked[request.step] = request.progress
        return make(self, request)

    monkeypatch.setattr(ListOps, "train_batches", watched)
    train("lra-listops", None, steps=10, **{"task.subexpressions": 0.5, "task.eval_size": 4})
    assert asked == {step: step / 10 for step in range(10)}


def test_a_comparison_trains_on_whole_reviews_and_sgconv_alone_on_crops(here, tiny_data):
    options = {"steps": 1, "set": {"train.validations": 1}, "params": "10k", "data_dir": tiny_data}
    compared = seqarena.compare("lra-text", ["sgconv", "s4d"], seeds=1, trials=0, **options)["runs"]
    runs = [*compared, seqarena.run("lra-text", "sgconv", **options)]
    assert [record_of(run).spec.task.settings["crop"] for run in runs] == [None, None, 512]


def test_a_budget_in_flops_is_counted_over_all_of_the_easing(here, monkeypatch):
    asked, make = [], ListOps.train_batches

    def all_alike(self, request):
        asked.append(request.progress)
        return make(self, BatchRequest(0, 0, 2))

    monkeypatch.setattr(ListOps, "train_batches", all_alike)
    fields = SMALL | {"task.subexpressions": 0.5, "task.eval_size": 4}
    seqarena.run("lra-listops", "tcn", preset="quick", flops=1e7, set=fields)
    assert {1 / 64, 63 / 64} <= set(asked)
