"""A user's own layer: how it is found, what it is given, and what counts as the same code."""

from functools import partial
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from support import SHORT_ADDING, cli, flags, record_of
from torch import nn

import seqarena
from seqarena.core.source_identity import object_fingerprint

HEADER = "import torch\nfrom torch import nn\n"
LINEAR = HEADER + "def build(width):\n    return nn.Linear(width, width)\n"


def layer(forward, init="pass"):
    return (
        f"{HEADER}class build(nn.Module):\n    def __init__(self, width):\n        super().__init__()\n        {init}\n"
        f"    def forward(self, x):\n        {forward}\n"
    )


def run(model, fields=None, **options):
    return seqarena.run("adding", model, **{"steps": 2, "params": "2k", "set": SHORT_ADDING | (fields or {})} | options)


def test_it_is_given_what_it_asks_for_and_its_other_arguments_are_fields(here):
    seen = []

    class Mixer(nn.Module):
        def forward(self, x, lengths):
            assert lengths.tolist() == [x.shape[1]] * len(x)
            return x

    def build(width, causal, max_length, taps=3, rate=0.5, activation=nn.GELU, dropout=0.25):
        seen.append((causal, max_length, taps, rate, activation, dropout))
        return Mixer()

    settings = record_of(run(build, {"model.taps": 5})).spec.model.settings
    assert set(seen) == {(True, 8, 5, 0.5, nn.GELU, 0.25)}
    assert (settings["taps"], settings["rate"]) == (5, 0.5)
    with pytest.raises(seqarena.InputError, match=r"Did you mean 'model\.taps'"):
        run(build, {"model.tap": 5})


def test_sizing_passes_over_widths_that_it_rejects(here):
    def build(width):
        assert width % 8 == 0
        return nn.Linear(width, width)

    assert record_of(run(build, params="11k")).spec.model.settings["width"] == 32


def test_a_module_and_an_entry_point_serve_too(here, monkeypatch):
    (here / "own_layers").mkdir()
    (here / "own_layers" / "__init__.py").write_text("")
    (here / "own_layers" / "mixers.py").write_text(LINEAR)
    monkeypatch.syspath_prepend(here)
    point = EntryPoint("own", "own_layers.mixers:build", "seqarena.models")
    monkeypatch.setattr("seqarena.core.plugins.entry_points", lambda group: [point] * (group == point.group))
    assert run("own_layers.mixers:build")["id"] == run("own")["id"]
    assert "own" in [entry["name"] for entry in seqarena.list("models")]


def test_editing_the_file_or_what_it_imports_starts_a_new_run(here):
    Path("sizes.py").write_text("BIAS = True\n")
    Path("mine.py").write_text(HEADER + "from sizes import BIAS\nbuild = lambda width: nn.Linear(width, width, BIAS)\n")
    first = run("mine.py:build", {"model.width": 8}, params=None)
    assert run("mine.py:build", {"model.width": 8}, params=None)["id"] == first["id"]
    Path("sizes.py").write_text("BIAS = None\n")
    second = run("mine.py:build", {"model.width": 8}, params=None)
    assert (second["id"] != first["id"], first["parameters"] - second["parameters"]) == (True, 16)
    with pytest.raises(seqarena.InputError, match="not the code that this run was trained with"):
        seqarena.eval(first["path"])


def test_a_moved_file_can_be_named_again(here):
    Path("mine.py").write_text(LINEAR)
    trained = run("mine.py:build")
    Path("mine.py").rename("moved.py")
    with pytest.raises(seqarena.InputError, match="--model"):
        seqarena.eval(trained["path"])
    assert seqarena.eval(trained["path"], model="moved.py:build")["results"]["test"] == trained["results"]["test"]


def test_redefining_a_class_in_a_notebook_changes_the_factory_that_uses_it():
    def defined(scale, helper="x"):
        cell = {"__name__": "__main__"}
        exec(
            f"def helper(x): return {helper}\n" + layer(f"return {scale} * helper(x)") + "make = lambda w: build(w)",
            cell,
        )
        return object_fingerprint(cell["make"])

    assert defined(2) == defined(2)
    assert len({defined(2), defined(3), defined(2, "-x")}) == 3
    assert object_fingerprint(partial(nn.Linear, bias=True)) != object_fingerprint(partial(nn.Linear, bias=False))


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (LINEAR, "absent.py:build", "does not exist"),
        (LINEAR, "mine.py", "mine.py:build"),
        (LINEAR, "mine.py:biuld", "Did you mean 'build'"),
        ("def build(:\n", "mine.py:build", "SyntaxError"),
        ("import no_such_package\n", "mine.py:build", "no_such_package"),
        ("\nraise SystemExit(3)\n", "mine.py:build", "mine.py line 2"),
        ("build = 3\n", "mine.py:build", "not a function or a class"),
        ("def build(): pass\n", "mine.py:build", "takes no width"),
        ("def build(width): return None\n", "mine.py:build", "not a torch.nn.Module"),
        ("def build(width, heads): pass\n", "mine.py:build", "--set model.heads=VALUE"),
        ("def build(width, blocks=1): pass\n", "mine.py:build", "Rename it"),
        (layer("return x[:, 1:]"), "mine.py:build", "returned shape (2, 7, "),
        (layer("return x, None"), "mine.py:build", "returned a tuple"),
        (layer("return x @ x"), "mine.py:build", "mine.py line 8"),
        (layer("return x", "1 / 0"), "mine.py:build", "ZeroDivisionError"),
    ],
)
def test_a_faulty_plug_in_is_bad_input(here, source, name, message):
    Path("mine.py").write_text(source)
    result = cli("compare", "adding", "--models", f"tcn,{name}", "--params", "2k", *flags(SHORT_ADDING))
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("forward", "init"),
    [
        ("return x.roll(-1, 1)", "pass"),
        ("return x - x.mean(1, keepdim=True)", "pass"),
        ("return self.norm(x.transpose(1, 2)).transpose(1, 2)", "self.norm = nn.BatchNorm1d(width)"),
    ],
)
def test_a_layer_that_sees_the_future_gets_no_next_step_score(here, tiny_data, forward, init):
    Path("mine.py").write_text(layer(forward, init))
    with pytest.raises(seqarena.CheckFailed, match="sees the future"):
        seqarena.run("jsb", "mine.py:build", params="5k", steps=1, data_dir=tiny_data)


def test_an_honest_fft_layer_with_dropout_passes(here, tiny_data):
    spectrum = "torch.fft.rfft({}, 2 * x.shape[1], 1)"
    product = f"{spectrum.format('x')} * {spectrum.format('torch.ones_like(x)')}"
    Path("mine.py").write_text(
        layer(f"return self.drop(torch.fft.irfft({product}, dim=1)[:, :x.shape[1]])", "self.drop = nn.Dropout()")
    )
    assert seqarena.run("jsb", "mine.py:build", params="5k", steps=1, data_dir=tiny_data)["status"] == "done"


def test_a_short_receptive_field_is_measured_and_a_fading_one_is_not_mistaken_for_it(here):
    Path("short.py").write_text(layer("return nn.functional.pad(x, (0, 0, 3, -3))"))
    Path("fading.py").write_text(layer("return self.rnn(x)[0]", "self.rnn = nn.RNN(width, width, batch_first=True)"))
    assert (
        "receptive field is 7 positions, but the task needs 300"
        in run("short.py:build", {"task.length": 300})["warnings"][-1]
    )
    assert not any("receptive" in warning for warning in run("fading.py:build", {"task.length": 300})["warnings"])


def test_a_layer_built_for_one_length_says_so_instead_of_truncating(here):
    Path("mine.py").write_text(LINEAR.replace("(width):", "(width, max_length):"))
    with pytest.raises(seqarena.InputError, match="max_length of 8 and cannot take 30"):
        seqarena.eval(run("mine.py:build")["path"], set={"task.length": 30})
