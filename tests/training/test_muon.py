"""Muon, against PyTorch's own optimisers."""

import copy

import pytest
import torch
from support import CPU, make_model, make_task
from torch import nn
from torch.testing import assert_close

from seqarena.core.train_config import TrainConfig
from seqarena.training import muon
from seqarena.training.evaluator import Evaluator
from seqarena.training.optimizer import build_optimizer, set_rate
from seqarena.training.trainer import Trainer


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float32])
def test_hidden_matrices_and_convolutions_get_muon_and_the_rest_adamw(monkeypatch, precision):
    """The first two matrices share a batch. PyTorch's Muon always rounds to bf16."""
    monkeypatch.setattr(muon, "_precision", lambda _: precision)
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(4, 12), nn.Linear(12, 4), nn.Conv1d(6, 6, 3), nn.Conv1d(6, 6, 3, groups=6), nn.Embedding(5, 4)
    )
    twins = {name: nn.Parameter(weight.detach().clone()) for name, weight in model.named_parameters()}
    twins["2.weight"] = nn.Parameter(twins["2.weight"].detach().flatten(1))
    hidden = ("0.weight", "1.weight", "2.weight")
    plain = (
        torch.optim.Muon([twins[name] for name in hidden], 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([twin for name, twin in twins.items() if name not in hidden], 0.01, weight_decay=0.1),
    )
    ours = build_optimizer(model, TrainConfig(optimizer="muon", lr=0.5, weight_decay=0.1))
    set_rate(ours, 0.01)
    for _ in range(3):
        for name, weight in model.named_parameters():
            weight.grad = torch.randn_like(weight)
            twins[name].grad = weight.grad.clone().view_as(twins[name])
        for optimizer in (ours, *plain):
            optimizer.step()
    for name, weight in model.named_parameters():  # each has moved by about 5e-3
        assert_close(weight.view_as(twins[name]), twins[name], rtol=0, atol=4e-4 if name in hidden else 1e-6)


def test_in_float32_each_singular_value_goes_through_the_polynomial():
    matrices = torch.randn(3, 5, 9, generator=torch.Generator().manual_seed(0))
    left, values, right = torch.linalg.svd(matrices.double(), full_matrices=False)
    values = values / values.norm(dim=1, keepdim=True)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    assert_close(muon.orthogonalised(matrices), (left * values[:, None] @ right).float(), rtol=0, atol=1e-5)


def test_a_resumed_run_equals_an_undisturbed_one():
    def trainer():
        task = make_task("copy-memory", length=4)
        evaluator = Evaluator(task, make_model("tcn", task.signature), CPU, 2)
        return Trainer(evaluator, TrainConfig(optimizer="muon", batch_size=2), 0, None)

    whole, resumed = trainer(), trainer()
    whole.step()
    resumed.state.restore(copy.deepcopy(whole.state.content()))
    for each in (whole, resumed, whole, resumed):
        each.step()
    assert_close(resumed.predictor.state_dict(), whole.predictor.state_dict(), rtol=0, atol=0)


def test_a_checkpoint_s_step_counts_go_to_the_device_where_the_fused_adamw_needs_them():
    weight = nn.Parameter(torch.zeros(3, device="meta"))
    optimizer = muon.MuonWithAdamW([{"params": [weight]}], set(), 1e-3, (0.9, 0.95), 1e-8, 0.0, fused=True)
    stored = {"step": torch.tensor(5.0), "exp_avg": torch.zeros(3), "exp_avg_sq": torch.zeros(3)}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {0: stored}})
    assert {each.device.type for each in optimizer.state[weight].values()} == {"meta"}
