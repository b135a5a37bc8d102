"""A run is reused exactly when the same model would be trained again."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from small_layers import FIELDS, layer, run, stored_bytes, write
from support import SHORT_ADDING, record_of

import seqarena
from seqarena.core.signature import Classes, Signature, Tokens
from seqarena.models.blueprint import Blueprint
from seqarena.models.resolve import find_architecture
from seqarena.papers.tcn.networks import tcn
from seqarena.plugins.source_hash import local_sources, object_fingerprint
from seqarena.runs.folder import find_runs
from seqarena.study import identity
from seqarena.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("here")

# Only a full batch meets the value, and the fingerprint has none, so that the file alone can give it away.
LATE = "return self.linear(x) * (SCALE if len(x) > 8 else 1)"
WAYS = {
    "importlib": ("helper.py", "import importlib\nSCALE = importlib.import_module('hel' + 'per').SCALE", ""),
    "sys.path": ("lib/helper.py", "import sys\nsys.path.insert(0, 'lib')\nfrom helper import SCALE", ""),
    "in forward": ("helper.py", "import importlib", "SCALE = importlib.import_module('helper').SCALE; "),
    "runpy": ("lib/helper.py", "import runpy\nSCALE = runpy.run_path('lib/helper.py')['SCALE']", ""),
    "read on import": ("s.toml", "import tomllib\nSCALE = tomllib.load(open('s.toml', 'rb'))['SCALE']", ""),
    "read in forward": ("s.toml", "from pathlib import Path", "SCALE = int(Path('s.toml').read_text()[-1]); "),
}


@pytest.mark.slow
@pytest.mark.parametrize(("file", "top", "first"), WAYS.values(), ids=WAYS)
def test_a_change_in_what_a_layer_loads_or_reads_starts_a_new_run(file, top, first):
    write({file: "SCALE = 1", "mine.py": layer(first + LATE, top)})
    old = run()
    assert seqarena.eval(old["path"])["results"]["test"] == old["results"]["test"]
    assert run()["id"] == old["id"]
    before = stored_bytes(old)
    write({file: "SCALE = 3"})
    new = run()
    assert (new["id"] != old["id"], new["results"] != old["results"], stored_bytes(old) == before) == (True,) * 3
    with pytest.raises(seqarena.InputError, match=f"not the code.*{Path(file).name} has changed"):
        seqarena.eval(old["path"])


@pytest.mark.slow
def test_a_module_that_only_the_full_length_loads_counts_too():
    forward = "return self.linear(x) * (importlib.import_module('long').SCALE if x.shape[1] > 90 else 1)"
    write({"long.py": "SCALE = 1", "mine.py": layer(forward, "import importlib")})
    old = run(fields={"task.length": 100})
    write({"long.py": "SCALE = 3"})
    with pytest.raises(seqarena.InputError, match=r"long\.py has changed"):
        seqarena.predict(old["path"], "0.5* 0.25*")
    assert run(fields={"task.length": 100})["results"] != old["results"]


def test_comments_docstrings_and_layout_retrain_nothing():
    write({"helper.py": "SCALE = 2", "mine.py": layer(LATE, "from helper import SCALE")})
    old = run()
    before = stored_bytes(old)
    edited = layer(f'"""Scales."""\n\n        {LATE}  # only a full batch', "from helper import (\n    SCALE,\n)")
    write({"helper.py": "'''Sizes.'''\nSCALE=(2)\r\n", "mine.py": f'"""Mine."""\n# A comment.\n{edited}'})
    assert seqarena.eval(old["path"])["status"] == "done"
    assert (run()["id"], stored_bytes(old)) == (old["id"], before)


def test_a_docstring_does_not_change_a_class_in_a_notebook():
    def defined(forward):
        exec(layer(forward), cell := {"__name__": "__main__"})
        return object_fingerprint(cell["build"])

    body = "return 2 * x if x.ndim else None"
    assert defined(body) == defined(f'"""Doubles."""\n        {body}') != defined(body.replace("2", "3"))


def install(version, scale):
    """A package whose function lies in a module that the layer never names."""
    shutil.rmtree("site-packages", ignore_errors=True)
    write(
        {
            "site-packages/scaling/__init__.py": "from scaling.inner import scaled",
            "site-packages/scaling/inner.py": f"def scaled(x): return x * {scale}",
            f"site-packages/scaling-{version}.dist-info/METADATA": f"Name: scaling\nVersion: {version}\n",
        }
    )
    for name in ("scaling", "scaling.inner"):
        sys.modules.pop(name, None)  # as in a new process


def test_a_change_in_an_installed_package_starts_a_new_run_and_records_name_its_version(monkeypatch, here):
    write({"mine.py": layer("return scaling.scaled(self.linear(x))", "import scaling")})
    monkeypatch.syspath_prepend(here / "site-packages")
    runs = []
    for version, scale in (("1.0", 1), ("1.0", 3), ("1.1", 3), ("1.0", 1)):
        install(version, scale)
        runs.append(run())
    assert [record_of(each).code.packages for each in runs[1:3]] == [{"scaling": "1.0"}, {"scaling": "1.1"}]
    assert (len({each["id"] for each in runs}), runs[3]["id"]) == (3, runs[0]["id"])
    assert runs[1]["results"] != runs[0]["results"]


def test_an_installed_layer_is_not_followed_through_its_package(here):
    write({"site-packages/big/__init__.py": "", "site-packages/big/a.py": "import big.b", "site-packages/big/b.py": ""})
    root = here / "site-packages"
    assert [*local_sources(root / "big/a.py", root)] == [root / "big/a.py"]
    assert root / "big/b.py" in local_sources(root / "big/a.py", root, whole_package=True)


def test_the_fingerprint_sees_what_no_file_shows(monkeypatch):
    write({"mine.py": layer("return self.linear(x) * float(os.environ['SCALE'])", "import os")})
    ids = []
    for scale in ("1", "1.05", "1.0000001"):
        monkeypatch.setenv("SCALE", scale)
        ids.append(run()["id"])
    assert ids[0] == ids[2] != ids[1]


def test_it_sees_a_change_that_only_training_shows(monkeypatch):
    forward = "y = self.linear(x); return y.detach() if os.environ['FROZEN'] else y"
    write({"mine.py": layer(forward, "import os")})
    monkeypatch.setenv("FROZEN", "")
    old = run()
    monkeypatch.setenv("FROZEN", "1")
    assert run()["id"] != old["id"]
    assert seqarena.eval(old["path"])["results"]["test"] == old["results"]["test"]


def test_a_layer_with_noise_that_cannot_be_seeded_is_still_reused():
    noise = "numpy.random.default_rng().normal(1, 0.1) if self.training else 1"
    write({"mine.py": layer(f"return self.linear(x) * ({noise})", "import numpy")})
    assert run()["id"] == run()["id"]


def edit_our_tcn(monkeypatch, factor):
    forward = tcn.TcnBackbone.forward
    monkeypatch.setattr(tcn.TcnBackbone, "forward", lambda self, x, **rest: forward(self, x * factor, **rest))


def test_our_own_model_retrains_when_it_behaves_otherwise_and_only_then(monkeypatch):
    old = run("tcn")
    edit_our_tcn(monkeypatch, 1)
    monkeypatch.setattr("seqarena.training.runtime.devices.__version__", "99")
    assert run("tcn")["id"] == old["id"]
    edit_our_tcn(monkeypatch, 1.1)
    assert run("tcn")["results"] != old["results"]
    with pytest.raises(seqarena.InputError, match="gives other outputs"):
        seqarena.eval(old["path"])


@pytest.mark.slow
def test_no_trial_checkpoint_or_twin_of_old_code_serves_the_new(monkeypatch, capsys):
    def study(out):
        found = seqarena.compare("adding", "tcn", seeds=1, steps=4, set=FIELDS, out=out)["runs"][0]
        return found["results"], [trial["score"] for trial in found["tuning"]["trials"]]

    study("runs")
    step = Trainer.step
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", lambda self: sys.exit() if self.state.log.step else step(self))
        with pytest.raises(SystemExit):
            run("tcn", {"train.checkpoint_steps": 1}, seed=1)
    assert list(Path("runs/adding").glob("*seed1*/checkpoint.safetensors"))
    run("tcn", seed=2)
    edit_our_tcn(monkeypatch, 2)
    assert study("runs") == study("fresh")
    assert run("tcn", seed=1)["results"] == run("tcn", seed=1, out="fresh")["results"]
    assert run("tcn", seed=2, limit=5)["results"] == run("tcn", seed=2, limit=5, out="fresh")["results"]
    assert "resuming" not in capsys.readouterr().err


@pytest.mark.parametrize("reads_again", [True, False])
def test_a_file_that_changes_during_a_command_stops_it_if_the_layer_changes_with_it(reads_again, monkeypatch):
    read = "SCALE = int(Path('s.toml').read_text()[-1])"
    forward, top = f"{read}; " * reads_again + "return self.linear(x) * SCALE", f"from pathlib import Path\n{read}"
    write({"s.toml": "SCALE = 1", "mine.py": layer(forward, top), "new": "SCALE = 3"})
    step, stopped = Trainer.step, pytest.raises(seqarena.InputError, match=r"s\.toml.*changed during this command")
    with monkeypatch.context() as patch, stopped if reads_again else nullcontext():
        patch.setattr(
            Trainer, "step", lambda self: (step(self), Path("new").exists() and Path("new").replace("s.toml"))
        )
        run()
    write({"s.toml": "SCALE = 1"})
    assert run()["results"] == run(out="fresh")["results"]


def test_a_log_that_the_layer_keeps_is_not_part_of_it():
    forward = "json.dump(1, open('log.json', 'a')); return self.linear(x)"
    write({"log.json": "", "mine.py": layer(forward, "import json")})
    first = run()
    assert (first["status"], run()["id"]) == ("done", first["id"])


def test_layers_that_differ_only_in_a_module_of_one_name_each_get_their_own():
    source = layer("SCALE = importlib.import_module('helper').SCALE; " + LATE, "import importlib")
    write({"a/l.py": source, "a/helper.py": "SCALE = 1", "b/l.py": source, "b/helper.py": "SCALE = 3"})
    a, b = seqarena.compare("adding", "a=a/l.py:build,b=b/l.py:build", seeds=1, steps=2, trials=0, set=FIELDS)["runs"]
    assert a["results"] != b["results"]
    assert [each["id"] for each in seqarena.report(formats=[])["runs"]] == [a["id"], b["id"]]


def test_a_model_is_fingerprinted_once_for_all_its_seeds_and_rates(monkeypatch):
    probed, measure = [], identity.Probe.measure
    monkeypatch.setattr(identity.Probe, "measure", lambda self: probed.append(self) or measure(self))
    seqarena.compare("adding", "gru", seeds=2, steps=4, set=FIELDS)
    assert (len(probed), len(find_runs(Path("runs"))) > 3) == (1, True)


def fingerprints():
    signature, found = Signature(Tokens(9), Classes(4), 100, causal=False), {}
    for name in ("tcn", "lstm", "gru", "transformer", "s4", "sgconv", "dngpu"):
        architecture = find_architecture(name)
        settings = architecture.fields(signature)(width=12)
        found[name] = identity.code_of(
            Blueprint(architecture, settings, signature), trains=True, spans=[identity.Span(100)]
        )
    return found


@pytest.mark.slow
def test_fingerprints_hold_under_another_processor_s_rounding():
    other = {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE", "ONEDNN_MAX_CPU_ISA": "SSE41"}
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    script = "import json, test_reuse as t; print(json.dumps({k: v.model_dump() for k, v in t.fingerprints().items()}))"
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | other | {"PYTHONPATH": paths})
    here = fingerprints()
    there = {name: identity.Code.model_validate(code) for name, code in json.loads(printed).items()}
    assert all("100" in code.at_lengths for code in here.values())
    assert {(a, b) for a in here for b in there if here[a].matches(there[b])} == {(name, name) for name in here}


TASK = """
import importlib
def examples(split):
    at = importlib.import_module("place").AT
    for first in range(12):
        yield [first % 3, 1, 2, first % 2], [first % 3 if step == at else -100 for step in range(4)]
"""


def test_a_python_task_follows_its_examples_and_not_its_comments():
    def trained():
        return seqarena.run("task.py:examples", "gru", steps=2, set={"model.width": 4})["id"]

    write({"task.py": TASK, "place.py": "AT = 2"})
    first = trained()
    write({"task.py": f"# Recall.\n{TASK}"})
    assert trained() == first
    write({"place.py": "AT = 3"})  # the same inputs and targets, asked for one step later
    assert trained() != first


GATED = """
from torch import nn
def gated(width, activation=nn.GELU):
    return nn.Sequential(nn.Linear(width, width), activation() if activation else nn.Identity())
"""


@pytest.mark.slow
def test_a_default_that_cannot_be_recorded_stays_in_force_and_differs_from_none():
    write({"mine.py": GATED})
    default, plain = run("mine.py:gated"), run("mine.py:gated", {"model.activation": None})
    assert default["results"] != plain["results"]
    for trained in (default, plain):
        assert seqarena.eval(trained["path"])["results"]["test"] == trained["results"]["test"]
    further = seqarena.run("adding", default["path"], steps=0, set=SHORT_ADDING)
    assert further["results"]["test"]["loss"] == pytest.approx(default["results"]["test"]["loss"])
