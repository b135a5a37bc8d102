"""Masked language modelling on a corpus whose rare words were replaced."""

import numpy as np
import pytest
from own_files import WORDS
from support import make_task

from seqarena.core.task import BatchRequest
from seqarena.tasks.text.wordpiece import UNKNOWN


def test_unk_is_one_token_that_is_never_a_target(here):
    words = np.random.default_rng(0).choice([*WORDS[:2], "<unk>"], 4000)
    (here / "a.txt").write_text(" ".join(words))
    task = make_task("masked-lm", corpus="a.txt", length=22)
    stream = task.stream("test")
    assert (stream.read(0, len(stream)) == UNKNOWN).tolist() == (words[3800:] == "<unk>").tolist()
    assert not {"<", "unk"} & set(task.tokenizer.tokens)
    for batch in (*task.eval_batches("test", 10, None), *task.train_batches(BatchRequest(0, 0, 10))):
        assert len(batch.targets) == 10 * 3
        assert UNKNOWN not in batch.targets
        assert task.baseline_scores(batch).loss.mean() == pytest.approx(np.log(2), abs=0.05)


def test_a_file_s_training_text_is_left_out_of_its_test(here):
    words = [f"w{number}" for number in range(2000)]
    (here / "a.txt").write_text(" ".join(words[:1940]) + "\n" + "\n".join(words[100:140] + words[1980:]))
    task = make_task("masked-lm", corpus="a.txt", length=8)
    kept = task.stream("test").words
    assert [kept.vocabulary[number] for number in kept.numbers] == words[1900:1940] + words[1980:]
    assert "40 of the 100 test words" in task.warnings("test")[0]
