"""Widths, devices and workers, as far as a machine without a GPU can show them."""

import os

import pytest
import stand_ins
import torch
from stand_ins import NeedsMultiple
from support import CPU, SHORT_ADDING, record_of
from torch.testing import assert_close

import seqarena
from seqarena.core.signature import Signature, Vectors
from seqarena.examine.measures.memory import watch_growth
from seqarena.examine.sizing import count_parameters, fit_size
from seqarena.models.backbone import BuildContext
from seqarena.models.blueprint import Blueprint
from seqarena.models.resolve import find_architecture
from seqarena.nn.networks import dngpu
from seqarena.papers.neural_gpu.networks.cellular import Dngpu
from seqarena.study import driver
from seqarena.study.executors import base, local_executor, ray_executor
from seqarena.study.executors.base import ExecutorConfig
from seqarena.training.runtime import devices

SIGNATURE = Signature(Vectors(2), Vectors(1), 8)


def width_near(model, width, **fields):
    """What sizing chooses when it is asked for the size at `width`."""
    architecture = find_architecture(model, as_layer=True)
    model = Blueprint(architecture, architecture.fields(SIGNATURE)(blocks=1, **fields), SIGNATURE)
    return fit_size(model, count_parameters(model.changed(width=width)), CPU).settings.width


@pytest.mark.parametrize(
    ("fields", "near", "chosen"),
    [({"of": 4}, 31, 32), ({"of": 8}, 27, 24), ({"of": 8, "in_training_only": True}, 29, 32), ({"of": 128}, 90, 128)],
)
def test_sizing_passes_over_widths_that_cannot_run(fields, near, chosen):
    assert width_near(NeedsMultiple, near, **fields) == chosen


@pytest.mark.parametrize(("model", "fields"), [("gru", {}), (NeedsMultiple, {"of": 1})])
def test_a_multiple_of_8_is_taken_where_the_size_stays_within_5_percent(model, fields):
    assert [width_near(model, near, **fields) for near in (63, 61, 98, 15)] == [64, 61, 96, 15]


@pytest.mark.slow
def test_a_worker_vets_a_layer_that_cannot_run_here(here, monkeypatch):
    monkeypatch.setenv("STAND_IN_LOGIN", str(os.getpid()))
    models = {"mine": f"{stand_ins.__file__}:WorkerOnly", "gru": "gru"}
    options = {
        "preset": "quick",
        "steps": 2,
        "seeds": 1,
        "trials": 0,
        "set": SHORT_ADDING,
        "params": 2000,
        "workers": 1,
    }
    with pytest.raises(seqarena.InputError, match="If it needs a GPU"):
        seqarena.compare("adding", models, device="cpu", **options)
    monkeypatch.setattr(driver, "device_type", lambda name: "cuda")
    records = [record_of(run) for run in seqarena.compare("adding", models, device="cpu", **options)["runs"]]
    assert [(record.status, record.spec.train["precision"]) for record in records] == [("done", "bf16")] * 2
    assert records[0].code.trained.values


def test_a_gpu_that_cannot_run_gives_way_unless_it_was_named(monkeypatch):
    def too_old(*_, **__):
        raise RuntimeError("no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", too_old)
    assert devices.choose_device(None) == CPU
    with pytest.raises(seqarena.InputError, match="no kernel image"):
        devices.choose_device("cuda")


def test_the_named_gpu_is_the_current_one_during_a_run(monkeypatch):
    current = [0]

    def exchange(index):
        current.append(index)
        return current[-2]

    for name in ("_exchange_device", "_maybe_exchange_device"):
        monkeypatch.setattr(torch.cuda, name, exchange)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device: None)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device: None)
    with devices.computing_on(torch.device("cuda:1")):
        assert current[-1] == 1
    assert current[-1] == 0


@pytest.mark.parametrize(
    ("device", "workers", "cards"),
    [("cuda", None, ["4", "6"]), ("cuda", 3, ["4", "6", "4"]), ("cuda:1", None, [None]), ("mps", None, [None])],
)
def test_a_card_has_one_worker_unless_more_are_asked_for(device, workers, cards, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(base, "cores", lambda: 64)
    monkeypatch.setattr(local_executor, "ProcessPoolExecutor", lambda *_, env, **__: env.get("CUDA_VISIBLE_DEVICES"))
    assert ExecutorConfig("local", workers).start(device, tmp_path)._pools == cards


def test_ray_gives_each_run_on_a_gpu_a_new_process_and_only_the_named_card(monkeypatch):
    assert ray_executor.task_options(2, 2) == {"num_gpus": 1, "max_calls": 1, "max_retries": 0}
    assert ray_executor.task_options(2, 4)["num_gpus"] == 0.5
    assert ray_executor.task_options(0, 4) == {"num_gpus": 0, "max_calls": 0, "max_retries": 0}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert ray_executor._only_named_gpu("cuda:1", local=True) == {"CUDA_VISIBLE_DEVICES": "6"}
    assert ExecutorConfig("ray").workers_device("cuda:1") == "cuda"
    with pytest.raises(seqarena.InputError, match="without a number"):
        ray_executor._only_named_gpu("cuda:1", local=False)


def test_memory_on_mps_is_the_devices(monkeypatch):
    held = iter([1000, 5000])
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: None)
    monkeypatch.setattr(torch.mps, "driver_allocated_memory", lambda: next(held))
    assert watch_growth(torch.device("mps"))() == 4000


def test_the_dngpu_is_the_same_without_writing_into_views(monkeypatch):
    def figures():
        torch.manual_seed(0)
        model = Dngpu(dngpu.DngpuConfig(width=6, dropout=0.2, noise=0.1), BuildContext(3, False, 5)).double()
        x = 3 * torch.randn(2, 5, 3, dtype=torch.float64)
        output = model(x, lengths=None, state=None, keep=5)
        (output.hidden.sin().sum() + output.penalties["saturation"]).backward()
        with torch.no_grad():
            scored = model.eval()(x, lengths=None, state=None, keep=5).hidden
        return output.hidden, output.penalties, [weight.grad for weight in model.parameters()], scored

    tuned = figures()
    monkeypatch.setattr(dngpu, "_WITHOUT_STRIDED_WRITES", ("cpu",))
    for name in ("unroll", "take_step"):
        monkeypatch.setattr(dngpu, name, None)
    assert_close(figures(), tuned)
