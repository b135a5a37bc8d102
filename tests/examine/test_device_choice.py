"""Which work a Mac gives to its GPU. A CPU with a number stands in for that."""

import pytest
import torch
from support import CPU, SHORT_ADDING
from torch import nn

import seqarena
from seqarena.core.registry import LAYERS
from seqarena.examine import device_choice, profile
from seqarena.examine.device_choice import Workload, device_for
from seqarena.examine.measures import cost
from seqarena.models.resolve import find_architecture
from seqarena.nn.kernels.fused.runtime import Kernel
from seqarena.nn.kernels.scan import passes
from seqarena.runs.profile import Point
from seqarena.study import driver
from seqarena.study.executors import automatic, base
from seqarena.study.request import EvalRequest
from seqarena.study.trained.evaluation import open_trained

GPU = torch.device("cpu", 0)
MANY_ROWS = 10**9


@pytest.fixture(autouse=True)
def mac(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(device_choice, "APPLE_GPU", GPU)


@pytest.fixture
def all_is_large(monkeypatch):
    monkeypatch.setattr(device_choice, "_FEWEST_FLOPS", 0)
    monkeypatch.setattr(device_choice, "_FEWEST_FLOPS_A_CALL", 0)


def workload(model, rows, passes=1, length=16, **fields):
    architecture, signature = find_architecture(model), cost.signature(length, True)
    settings = architecture.fields(signature)(**{"width": 12} | fields)
    return Workload(lambda: architecture.build(settings, signature), lambda: cost.batch_of(1, length), rows, passes)


class Product(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, x):
        return self.linear(x)


class Solving(Product):
    def forward(self, x):
        return torch.linalg.solve_triangular((x @ x.mT).tril(), self.linear(x), upper=False, unitriangular=True)


class Looping(Product):
    def forward(self, x):
        return torch.stack([self.linear(each) for each in x.unbind(1)], 1)


class Reading(Product):
    def forward(self, x):
        return self.linear(x) * x.abs().max().item()


def test_only_large_work_goes_to_the_gpu_and_all_entrants_go_together():
    small, large = workload("transformer", 32), workload("transformer", MANY_ROWS)
    assert device_for([small], None, CPU) == CPU
    assert device_for([small, large], "auto", CPU) == GPU
    assert device_for([workload("transformer", 32, passes=10**9), large], None, CPU) == CPU
    assert device_for([large, workload("gru", MANY_ROWS)], None, CPU) == CPU


def test_a_named_device_and_cuda_are_kept():
    large, cuda = [workload("transformer", MANY_ROWS)], torch.device("cuda")
    assert (device_for(large, "cpu", CPU), device_for(large, None, cuda)) == (CPU, cuda)


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
def test_no_layer_loses_its_compiled_loop_over_time(name, monkeypatch):
    each, loops = workload(name, MANY_ROWS), set()

    def noted(kernel, *_, **__):
        loops.add(kernel._dispatcher.__module__.rpartition(".")[2])

    with monkeypatch.context() as patch, torch.no_grad():
        patch.setattr(Kernel, "__call__", noted)
        patch.setattr(passes, "share_out", lambda *_: loops.add("scan"))
        each.build().eval()(cost.ModelInput.of(each.example(), CPU))
    others = {"attention", "convolution", "depthwise", "feedforward", "norm_convolution", "rms_norm"}
    over_time = loops - others or name == "lstm"
    assert device_for([each], None, CPU) == (CPU if over_time else GPU)


def test_a_users_layer_is_judged_by_what_it_does():
    def chosen(layer, rows):
        return device_for([workload(layer, rows, length=2048, width=100, blocks=1, feedforward=0)], None, CPU)

    assert [chosen(Product, 300), chosen(Looping, 300)] == [GPU, CPU]
    assert device_for([workload(Solving, MANY_ROWS)], None, CPU) == CPU


def test_a_layer_that_fails_on_the_gpu_stays_on_the_cores(monkeypatch):
    monkeypatch.setattr(device_choice, "APPLE_GPU", meta := torch.device("meta"))  # which has no values to read
    assert [device_for([workload(layer, MANY_ROWS)], None, CPU) for layer in (Product, Reading)] == [meta, CPU]


def test_a_small_comparison_gets_the_cores_as_workers(here, monkeypatch):
    monkeypatch.setattr(base, "cores", lambda: 4)
    monkeypatch.setattr(automatic, "memory_of", lambda device: 16 * 10**9)
    monkeypatch.setattr("seqarena.study.dry_run.estimate.measure_step_time", lambda *_: None)
    assert seqarena.compare("adding", "tcn,transformer", preset="quick", steps=5000, dry_run=True)["workers"] == 4


@pytest.mark.parametrize(("named", "chosen"), [(None, GPU), ("cpu", CPU)])
def test_a_run_and_its_evaluation_take_the_chosen_device(named, chosen, all_is_large, here, monkeypatch):
    devices, runner = [], driver.Runner
    monkeypatch.setattr(driver, "Runner", lambda *given: devices.append(given[1]) or runner(*given))
    run = seqarena.run("adding", "transformer", preset="quick", steps=1, set=SHORT_ADDING, device=named)
    with open_trained(run["path"], EvalRequest(device=named)) as trained:
        assert [*devices, trained.device] == [chosen, chosen]


@pytest.mark.parametrize(("models", "chosen"), [(["tcn", "transformer"], "cpu:0"), (["tcn", "mamba2"], None)])
def test_a_profile_has_one_device_for_all_models(models, chosen, all_is_large, here, monkeypatch):
    devices = set()

    def measure(subject, length, conditions, apart):
        devices.add(conditions.device)
        return Point(length=length, status="skipped")

    monkeypatch.setattr(profile, "_isolated", measure)
    seqarena.profile(models, lengths=[8, 16])
    assert devices == {chosen}
