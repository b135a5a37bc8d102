"""Every model on a GPU, against the CPU. Run with: pytest tests/test_gpu.py"""

import pytest
import torch
from support import EXAMPLE_LAYER, SHORT_ALGORITHM

import seqarena
from seqarena.core.registry import MODELS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

CAUSAL = ["tcn", "lstm", "gru", "rnn", "transformer", "sgconv", "s4", "s4d", EXAMPLE_LAYER]
PAIRS = [(task, model) for task in ("jsb", "ptb-word", "lambada") for model in CAUSAL]


@pytest.mark.parametrize(("task", "model"), [*PAIRS, *(("binary-add", model) for model in MODELS)])
def test_a_run_on_a_gpu_scores_the_same_on_a_cpu(task, model, here, tiny_data):
    fields = {"model.width": 12, "model.dropout": 0.1} | (SHORT_ALGORITHM if task == "binary-add" else {})
    run = seqarena.run(task, model, preset="quick", steps=5, set=fields, data_dir=tiny_data, device="cuda")
    on_cpu = seqarena.eval(run["path"], data_dir=tiny_data, device="cpu")["results"]["test"]
    assert on_cpu["count"] == run["results"]["test"]["count"]
    assert on_cpu["loss"] == pytest.approx(run["results"]["test"]["loss"], rel=2e-3)
