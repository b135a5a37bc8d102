"""The models whose operations some versions of Apple's MPS lack or get wrong. Run with: make mps"""

import pytest
import torch
from support import EXAMPLE_LAYER, SHORT_ADDING, SHORT_ALGORITHM

import seqarena

pytestmark = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs Apple's MPS")


@pytest.mark.parametrize(("task", "model"), [("adding", "s4"), ("adding", EXAMPLE_LAYER), ("binary-add", "dngpu")])
def test_a_run_on_mps_equals_one_on_a_cpu(task, model, here):
    fields = {"model.width": 12, "model.dropout": 0, "train.optimizer": "sgd"}
    fields |= SHORT_ADDING if task == "adding" else SHORT_ALGORITHM | {"model.noise": 0}
    there, expected = (
        seqarena.run(task, model, preset="quick", steps=5, set=fields, device=device, out=device)
        for device in ("mps", "cpu")
    )
    assert there["results"]["test"]["loss"] == pytest.approx(expected["results"]["test"]["loss"], rel=2e-3)


def test_a_profile_has_the_memory_of_the_device(here):
    short, long = seqarena.profile(["tcn"], lengths=[1024, 16384], device="mps")["models"][0]["points"]
    assert 0 < 2 * short["peak_bytes"] < long["peak_bytes"]
