"""Windows and macOS, as far as they can be faked, and the oldest torch that is allowed."""

import ntpath
import os
import posixpath
import signal
import subprocess
import sys
import threading
import time
import tomllib
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from packaging.requirements import Requirement
from support import CPU, make_model, make_task

import seqarena
from seqarena.core.train_config import TrainConfig
from seqarena.examine.measures import cost, memory
from seqarena.examine.measures.work import on_the_cpu
from seqarena.study.executors import automatic, base, local_executor, ray_executor
from seqarena.study.executors.base import ExecutorConfig
from seqarena.study.planning.flop_budget import steps_within
from seqarena.training.runtime import devices
from seqarena.utils import files, watchdog

META = torch.device("meta")


def pretend(monkeypatch, platform, *modules):
    """For those modules alone, since the libraries have already chosen their system."""
    for module in modules:
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform=platform))


@pytest.mark.parametrize(
    ("platform", "budget", "workers"),
    [("win32", {"steps": 5000}, 3), ("darwin", {"seconds": 60}, 1), ("linux", {"seconds": 60}, 3)],
)
def test_every_system_gets_workers_unless_they_would_take_from_a_budget(platform, budget, workers, here, monkeypatch):
    pretend(monkeypatch, platform, automatic)
    monkeypatch.delattr(os, "sysconf")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=5 * 10**9))  # room for three
    monkeypatch.setattr("seqarena.study.planning.workload._CONTAINERS_LIMIT", Path("missing"))
    monkeypatch.setattr(base, "cores", lambda: 8)
    monkeypatch.setattr("seqarena.study.dry_run.estimate.measure_step_time", lambda *_: None)
    plan = seqarena.compare("adding", "tcn,identity", preset="quick", device="cpu", dry_run=True, **budget)
    assert plan["workers"] == workers


def test_windows_has_a_peak_of_memory(monkeypatch):
    pretend(monkeypatch, "win32", devices)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: SimpleNamespace(peak_wset=1234))
    assert devices.peak_bytes(CPU) == 1234


@pytest.mark.parametrize(("peaks", "grown"), [([900, 900], 300), ([900, 950], 850)])
def test_memory_is_measured_below_an_earlier_peak_too(peaks, grown, monkeypatch):
    pretend(monkeypatch, "darwin", memory)
    resident = [100, 400, 200]
    monkeypatch.setattr(memory, "_resident", lambda: resident.pop(0) if resident else 150)
    monkeypatch.setattr(memory, "peak_bytes", lambda device: peaks[not resident])
    growth = memory.watch_growth(CPU)
    while resident:
        time.sleep(0.001)
    assert growth() == grown


class Inline:
    """A thread that has ended when `start` returns."""

    def __init__(self, target, args=(), daemon=True):
        self.start = lambda: target(*args)


def test_a_profiles_limit_of_memory_holds_without_linux(monkeypatch):
    pretend(monkeypatch, "darwin", memory)
    resident = [1000, 1200, 1500, 1501, 1600]
    monkeypatch.setattr(memory, "_resident", lambda: resident.pop(0))
    monkeypatch.setattr(memory, "threading", SimpleNamespace(Thread=Inline))
    monkeypatch.setattr(memory, "os", SimpleNamespace(_exit=sys.exit))
    with pytest.raises(SystemExit) as ended:
        memory.limit_growth(500)
    assert (ended.value.code, resident) == (memory.OVER_THE_LIMIT, [1600])


def test_a_worker_ends_with_its_command_where_it_is_given_no_new_parent(monkeypatch):
    with subprocess.Popen([sys.executable, "-S", "-c", "input()"], stdin=subprocess.PIPE) as command:
        waits = []

        def wait(seconds):
            waits.append(seconds)
            if len(waits) == 2:
                command.communicate(b"\n")
            assert len(waits) <= 2

        monkeypatch.setattr(local_executor, "os", SimpleNamespace(getppid=lambda: command.pid, _exit=sys.exit))
        monkeypatch.setattr(local_executor, "threading", SimpleNamespace(Thread=Inline))
        monkeypatch.setattr(local_executor, "time", SimpleNamespace(sleep=wait))
        with pytest.raises(SystemExit):
            local_executor._watch_parent(command.pid)
    assert len(waits) == 2


def test_windows_replaces_a_file_once_its_reader_has_closed_it(tmp_path, monkeypatch):
    pretend(monkeypatch, "win32", files)
    refusals, replace = [PermissionError("it is being used by another process")] * 2, Path.replace

    def unless_open(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", unless_open)
    files.write_text(tmp_path / "record.json", "new")
    assert ((tmp_path / "record.json").read_text(), refusals) == ("new", [])


def test_windows_ends_a_hang_too(monkeypatch):
    monkeypatch.setattr(watchdog, "signal", SimpleNamespace(signal=signal.signal, Signals={"SIGBREAK": signal.SIGUSR1}))
    threads, handler = set(threading.enumerate()), signal.getsignal(signal.SIGUSR1)

    def hang():
        for _ in range(10_000):
            time.sleep(0.001)

    with pytest.raises(watchdog.Stalled), watchdog.Watchdog(timeout=0.05).watching(True):
        hang()
    with watchdog.Watchdog().watching(True):
        pass
    assert (set(threading.enumerate()) - threads, signal.getsignal(signal.SIGUSR1)) == (set(), handler)


@pytest.mark.parametrize("paths", [ntpath, posixpath])
def test_ray_starts_in_a_home_that_stops_its_cloud_detection(paths, tmp_path, monkeypatch):
    """Ray itself is a stand-in here, so nothing is started."""
    seen = {}

    def init(*_, **__):
        seen["has_cluster_file"] = Path(paths.expanduser("~/ray_bootstrap_config.yaml")).is_file()
        seen["statistics"] = os.environ["RAY_USAGE_STATS_ENABLED"]

    ray = SimpleNamespace(is_initialized=bool, init=init, cluster_resources=dict, remote=lambda **_: lambda work: work)
    monkeypatch.setitem(sys.modules, "ray", ray)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, own := str(tmp_path / "own"))
    executor = ExecutorConfig("ray").start("cpu", tmp_path)
    assert seen == {"has_cluster_file": True, "statistics": "0"}
    assert paths.expanduser("~") == own

    os.environ.update(HOME="Ray's", USERPROFILE="Ray's")
    ray_executor._perform(lambda: seen.update(home=paths.expanduser("~")), *executor._arguments)
    assert seen["home"] == own


@pytest.mark.parametrize("model", ["lstm", "transformer", "sgconv"])
def test_a_profile_counts_on_the_cpu_whatever_the_device(model, monkeypatch):
    predictor, seen = make_model(model, cost.signature(12, True)), set()
    whole = cost.forward_work(predictor, 5, 12, CPU, is_plugin=False).products
    predictor.register_forward_pre_hook(lambda _, given: seen.add(given[0].inputs.device))
    monkeypatch.setattr(predictor, "to", lambda device: predictor)  # it would lose its values
    assert (cost.forward_work(predictor, 5, 12, META, is_plugin=False).products, seen) == (
        pytest.approx(whole, rel=1e-4),
        {CPU},
    )  # an FFT is rounded to whole FLOPs


def test_a_budget_in_flops_is_counted_on_the_cpu():
    task, seen = make_task("adding", length=8), set()
    predictor, recipe = make_model("lstm", task.signature), TrainConfig(batch_size=2)
    predictor.register_forward_pre_hook(lambda _, given: seen.add(given[0].inputs.device))
    model = SimpleNamespace(build=lambda: predictor)
    there, here = (steps_within(1e9, model, task, recipe, "it", device) for device in (META, CPU))
    assert (there, seen) == (here, {CPU})


def test_a_layer_that_needs_its_device_is_counted_there():
    layer = torch.nn.Linear(2, 2)
    output = on_the_cpu(lambda where: layer(torch.ones(2, device=where)) + torch.ones(2, device=META), layer, META)
    assert output.device == META


@pytest.mark.parametrize(
    ("extra", "too_old", "oldest"),
    [(None, "2.8.0", "2.9.0"), ("fla", "2.12.0", "2.12.1")],  # which brought Muon, and Triton 3.7.1
)
def test_the_oldest_torch_has_what_is_needed(extra, too_old, oldest):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    needs = map(Requirement, project["optional-dependencies"][extra] if extra else project["dependencies"])
    by_name = {each.name: each for each in needs}
    assert list(by_name["torch"].specifier.filter([too_old, oldest])) == [oldest]
    assert extra is None or by_name["fla-core"].extras == {"cuda"}
