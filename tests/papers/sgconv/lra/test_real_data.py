"""The real files, against counts measured without seqarena."""

import numpy as np
import pytest
from support import make_task

import seqarena
from seqarena.papers.sgconv.lra.readers.listops import encode, evaluate

SPLITS = ("train", "valid", "test")


def needs(real_data, pattern):
    if not (paths := list(real_data.glob(pattern))):
        pytest.skip(f"SEQARENA_DATA has no {pattern}")
    return paths[0]


def test_imdb(real_data):
    needs(real_data, "imdb/aclImdb*")
    task = make_task("lra-text", real_data)
    train, valid, test = (task.examples(split).lengths(np.arange(task.size(split))) for split in SPLITS)
    assert (len(train), len(valid), len(test)) == (22_500, 2_500, 25_000)
    assert (train.sum() + valid.sum(), test.sum()) == (33_132_823, 32_350_685)
    assert sum((lengths > 4096).sum() for lengths in (train, valid, test)) == 1395
    assert {task.provenance(split).origin for split in SPLITS} == {"official"}
    assert task.batch("test", np.arange(500)).targets.mean() == pytest.approx(0.5, abs=0.06)


def test_the_original_listops_labels_follow_from_the_rules(real_data):
    rows = [line.split("\t") for line in needs(real_data, "listops_original/test_d20s.tsv").read_text().splitlines()]
    assert sum(evaluate(encode(expression)) == int(label) for label, expression in rows) == 10_000


def test_cifars_test_images_are_balanced_and_standardised(real_data):
    needs(real_data, "cifar10/*/test_batch*")
    task = make_task("lra-image", real_data)
    (batch,) = task.eval_batches("test", 10_000, None)
    assert (np.bincount(batch.targets).tolist(), task.provenance("test").origin) == ([1000] * 10, "official")
    assert (batch.inputs.mean(), batch.inputs.std()) == pytest.approx((0, 1), abs=0.02)


def test_the_speech_sample_is_split_by_the_lists(real_data, tmp_path):
    sample = needs(real_data, "speech_commands/speech_commands_v0.02_subset.tar.gz")
    (tmp_path / sample.name).symlink_to(sample)
    task = make_task("speech-commands", tmp_path)
    assert [task.size(split) for split in SPLITS] == [400, 80, 173]
    assert (task.clips.lengths(np.arange(653)) < 32_000).sum() == 57
    assert task.provenance("test").note == "653 clips; officially 105,829"


@pytest.mark.parametrize(
    ("task", "pattern", "floor"), [("lra-image", "cifar10/*", 0.15), ("speech-commands-10", "speech_commands/*", 0.4)]
)
def test_sgconv_learns_from_real_images_and_speech(real_data, here, task, pattern, floor):
    needs(real_data, pattern)
    fields = {"model.width": 16, "train.batch_size": 16}
    run = seqarena.run(task, "sgconv", preset="quick", steps=150, limit=1000, set=fields, data_dir=real_data)
    assert run["results"]["test"]["metrics"]["accuracy"] > floor
    assert run["data"]["train"]["origin"] == ("subset" if "officially" in run["data"]["train"]["note"] else "official")
