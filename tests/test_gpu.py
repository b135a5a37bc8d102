"""Every model on a GPU, against the CPU. Run with: make gpu"""

import pytest
import torch
from support import CAUSAL_MODELS, EXAMPLE_LAYER, IMAGE_MODELS, SEQUENCE_MODELS, SHORT_ALGORITHM, record_of

import seqarena

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

PAIRS = [(task, model) for task in ("jsb", "ptb-word", "lambada") for model in (*CAUSAL_MODELS, EXAMPLE_LAYER)]
PAIRS += [("binary-add", model) for model in SEQUENCE_MODELS]
PAIRS += [("glue-rte", "sgconv-bert"), *(("imagenet", model) for model in IMAGE_MODELS)]


@pytest.mark.parametrize(("task", "model"), PAIRS)
def test_a_run_on_a_gpu_scores_the_same_on_a_cpu(task, model, here, tiny_data):
    fields = {"model.width": 12, "model.dropout": 0.1} | (SHORT_ALGORITHM if task == "binary-add" else {})
    run = seqarena.run(task, model, preset="quick", steps=5, set=fields, data_dir=tiny_data, device="cuda")
    on_cpu = seqarena.eval(run["path"], data_dir=tiny_data, device="cpu")["results"]["test"]
    assert on_cpu["count"] == run["results"]["test"]["count"]
    assert on_cpu["loss"] == pytest.approx(run["results"]["test"]["loss"], rel=2e-3)


@pytest.mark.parametrize(
    "fields", [{"train.precision": "bf16"}, {"train.compile": True}, {"train.recompute": True}, {"train.accumulate": 2}]
)
@pytest.mark.parametrize("model", ["tcn", "transformer", "sgconv"])
def test_an_option_changes_the_loss_by_rounding_alone(model, fields, here, tiny_data):
    def loss(out, changes):
        fields = {"model.width": 16, "model.dropout": 0, "train.optimizer": "sgd"} | changes
        run = seqarena.run("jsb", model, steps=5, set=fields, data_dir=tiny_data, device="cuda", out=out)
        return run["results"]["test"]["loss"]

    assert loss("changed", fields) == pytest.approx(loss("plain", {}), rel=2e-2)


def test_a_worker_takes_a_gpu(here):
    (run,) = seqarena.compare("adding", "gru", preset="quick", steps=5, seeds=1, executor="local")["runs"]
    assert record_of(run).environment["device"] != "cpu"
