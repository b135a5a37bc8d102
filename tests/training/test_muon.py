"""Muon, against PyTorch's own optimisers."""

import copy

import torch
from support import CPU, make_model, make_task
from torch import nn
from torch.testing import assert_close

from seqarena.core.train_config import TrainConfig
from seqarena.training.evaluator import Evaluator
from seqarena.training.optimizer import build_optimizer, set_rate
from seqarena.training.trainer import Trainer


def test_hidden_matrices_and_convolutions_get_muon_and_the_rest_adamw():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 6), nn.Conv1d(6, 6, 3), nn.Conv1d(6, 6, 3, groups=6))
    twins = {name: nn.Parameter(weight.detach().clone()) for name, weight in model.named_parameters()}
    twins["2.weight"] = nn.Parameter(twins["2.weight"].detach().flatten(1))
    hidden = ("1.weight", "2.weight")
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
    assert_close({name: weight.view_as(twins[name]) for name, weight in model.named_parameters()}, twins)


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
