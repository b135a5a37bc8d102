"""A user's own layer: how it is found, what it is given, and what counts as the same code."""

from functools import partial
from importlib.metadata import EntryPoint
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import CPU, SHORT_ADDING, cli, flags, make_task, record_of, weights_of
from torch import nn

import seqarena
from seqarena.core.signature import Classes, Images, Signature, Tokens
from seqarena.examine.checks.preflight import check_before_training
from seqarena.models.blueprint import Blueprint
from seqarena.models.resolve import find_architecture
from seqarena.plugins.source_hash import object_fingerprint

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


def test_without_blocks_it_is_the_whole_backbone(here):
    def build(width):
        return nn.Linear(width, width)

    fields = {"model.blocks": 0, "model.width": 5}
    assert run(build, fields, params=None)["parameters"] == (2 * 5 + 5) + (5 * 5 + 5) + (5 + 1)
    assert seqarena.check(build, set=fields, length=8)["passed"]
    with pytest.raises(seqarena.InputError, match=r"model\.blocks above 0"):
        run(build, fields | {"model.feedforward": 1}, params=None)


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
    monkeypatch.setattr("seqarena.plugins.loading.entry_points", lambda group: [point] * (group == point.group))
    assert run("own_layers.mixers:build")["id"] == run("own")["id"]
    assert "own" in [entry["name"] for entry in seqarena.list("models")]


def test_a_task_from_an_entry_point_is_listed_described_and_trained(here, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    point = EntryPoint("first", "first_symbol:examples", "seqarena.tasks")
    monkeypatch.setattr("seqarena.plugins.loading.entry_points", lambda group: [point] * (group == point.group))
    assert {"name": "first", "summary": "Plug-in first_symbol:examples"} in seqarena.list("tasks")
    described = seqarena.info("first")
    assert (described["fields"]["task.length"]["default"], described["metrics"][0]) == (20, "accuracy")
    assert seqarena.run("first", "gru", preset="quick", steps=1)["results"]["test"]["count"] == 200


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


@pytest.mark.slow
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
        (layer("return None, x"), "mine.py:build", "returned a NoneType"),
        (layer("return x @ x"), "mine.py:build", "mine.py line 8"),
        (layer("return x", "1 / 0"), "mine.py:build", "ZeroDivisionError"),
    ],
)
def test_a_faulty_plug_in_is_bad_input(here, source, name, message):
    Path("mine.py").write_text(source)
    result = cli("compare", "adding", "--models", f"tcn,{name}", "--params", "30k", *flags(SHORT_ADDING))
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("forward", "init"),
    [
        ("return x.roll(-1, 1)", "pass"),
        ("return x - x.mean(1, keepdim=True)", "pass"),
        ("return x + 1e-6 * x.roll(-1, 1).detach()", "pass"),
        ("return self.gate * x.roll(-1, 1)", "self.gate = nn.Parameter(torch.zeros(width))"),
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


@pytest.mark.slow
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


def test_a_leak_that_only_long_training_opens_gets_no_score(here, tiny_data):
    forward = "self.seen += self.training; return (self.seen > 15) * nn.functional.pad(x, (0, 0, -1, 1))"
    Path("mine.py").write_text(layer(forward, "self.register_buffer('seen', torch.zeros(()))"))
    leaky = seqarena.run(
        "jsb", "mine.py:build", params="5k", steps=20, set={"train.validations": 1}, data_dir=tiny_data
    )
    assert (leaky["status"], leaky["results"]) == ("failed", {})
    assert "sees the future" in leaky["message"]
    assert seqarena.eval(leaky["path"], data_dir=tiny_data)["results"] == {}


@pytest.mark.parametrize(
    ("forward", "init", "message"),
    [
        ("return self.rnn(x)[0]", "self.rnn = nn.GRU(width, width)", "batch_first=True"),
        ("self.seen = x[0].detach(); return x", "self.register_buffer('seen', torch.zeros(1))", "persistent=False"),
        ("return torch.fft.irfft(torch.fft.rfft(x, 160, 1), 160, 1).roll(1, 1)[:, :x.shape[1]]", "pass", "the future"),
        ("return x.cumsum(1) / x.shape[1]", "pass", "This task pads its batches"),
        ("self.calls += self.training; return x * self.calls", "self.calls = 0", "missing from its state_dict"),
    ],
)
def test_other_faults_that_would_spoil_a_score_are_found_before_training(here, tiny_data, forward, init, message):
    Path("mine.py").write_text(layer(forward, init))
    with pytest.raises(seqarena.SeqarenaError, match=message):
        seqarena.run("jsb", "mine.py:build", params="5k", steps=1, data_dir=tiny_data)


def test_a_run_makes_only_the_checks_that_its_task_depends_on(here):
    Path("mine.py").write_text(layer("return x.mean(1, keepdim=True) + x"))  # it fails causality and padding
    assert run("mine.py:build")["status"] == "done"


def screened(model, task, signature=None, reach=None):
    architecture, signature = find_architecture(model), signature or task.signature
    described = SimpleNamespace(
        signature=signature, reach=reach, wants_causal=False, eval_batches=task.eval_batches, probed_lengths=()
    )
    return check_before_training(
        Blueprint(architecture, architecture.fields(signature)(width=8), signature), described, CPU
    )


@pytest.mark.parametrize(
    ("host", "signature"),
    [
        ("", Signature(Tokens(9), Classes(2), 20, causal=False, pooled=True, paired=True)),
        ("", Signature(Images(32), Classes(2), 4, causal=False, pooled=True)),
        ("bert+", Signature(Tokens(9), Classes(2), 20, causal=False, pooled=True, segmented=True)),
        ("convnext+", Signature(Images(64), Classes(2), 16, causal=False, pooled=True)),
        ("transformer-xl+", Signature(Tokens(9), Tokens(9), 20, next_step=True)),
    ],
)
@pytest.mark.slow
def test_a_layer_is_screened_in_any_host_and_for_any_kind_of_task(here, host, signature):
    Path("honest.py").write_text(LINEAR)
    Path("mixing.py").write_text(layer("return x + x.mean(0)"))
    assert screened(f"{host}honest.py:build", make_task("adding"), signature) is None
    with pytest.raises(seqarena.CheckFailed, match="mixes the examples"):
        screened(f"{host}mixing.py:build", make_task("adding"), signature)


def test_a_leak_at_the_length_that_carried_memory_makes_is_found(here):
    Path("mine.py").write_text(layer("return x.roll(-1, 1) if x.shape[1] == 40 else x"))
    with pytest.raises(seqarena.CheckFailed, match="sees the future"):
        screened("transformer-xl+mine.py:build", make_task("adding"), Signature(Tokens(9), Tokens(9), 20, True, True))


def test_a_leak_at_the_training_length_is_found_though_a_test_is_longer(here):
    Path("mine.py").write_text(layer("return x.roll(-1, 1) if x.shape[1] == 40 else x"))
    with pytest.raises(seqarena.CheckFailed, match="sees the future"):
        seqarena.run(
            "parity", "mine.py:build", preset="quick", steps=1, set={"task.length": 40, "task.test_lengths": 90}
        )


def test_the_receptive_field_is_measured_on_tokens_too(here):
    Path("short.py").write_text(layer("return nn.functional.pad(x, (0, 0, 3, -3))"))
    assert screened("short.py:build", make_task("bit-copy", test_lengths=[50]), reach=50) == 7


def test_unsaved_random_buffers_are_the_same_in_every_build(here):
    draws = "torch.randn(width) + torch.tensor(numpy.random.rand(width)).float() + random.random()"
    Path("mine.py").write_text("import numpy, random\n" + layer("return x * self.fixed", f"self.fixed = {draws}"))
    trained = run("mine.py:build", seed=3)
    assert seqarena.eval(trained["path"])["results"]["test"] == trained["results"]["test"]
    assert run("mine.py:build", seed=3, force=True)["results"] == trained["results"]


def test_plug_ins_with_helpers_of_the_same_name_each_get_their_own(here):
    for folder, bias in (("a", True), ("b", None)):
        Path(folder).mkdir()
        Path(folder, "helper.py").write_text(f"BIAS = {bias}\n")
        Path(folder, "l.py").write_text(
            LINEAR.replace("    return", "    import helper\n    return").replace("h)\n", "h, helper.BIAS)\n")
        )
    models, fields = "a=a/l.py:build,b=b/l.py:build", SHORT_ADDING | {"model.width": 8}
    first, second = seqarena.compare("adding", models, steps=1, seeds=1, trials=0, set=fields)["runs"]
    assert [sum("layer.bias" in name for name in weights_of(each)) for each in (first, second)] == [2, 0]


@pytest.mark.parametrize("reference", ["experiment/mine.py:build", "own_library.layers:build"])
@pytest.mark.slow
def test_an_edit_to_ones_own_package_is_seen_and_run(here, monkeypatch, reference):
    for folder in ("experiment", "source/own_library"):
        Path(folder).mkdir(parents=True)
    Path("experiment/mine.py").write_text("from own_library.layers import build\n")
    Path("source/own_library/__init__.py").write_text("")
    monkeypatch.syspath_prepend(here / "source")
    sizes = []
    for text in (LINEAR, LINEAR.replace("width)\n", "width, False)\n")):
        Path("source/own_library/layers.py").write_text(text)
        trained = run(reference, {"model.width": 8}, params=None)
        sizes.append(sum(weight.numel() for weight in weights_of(trained).values()))
    assert sizes[0] - sizes[1] == 16


def test_another_function_of_the_same_file_is_another_model(here):
    Path("mine.py").write_text(LINEAR + "other = lambda width: nn.Sequential(nn.Linear(width, width))\n")
    with pytest.raises(seqarena.InputError, match="not the code"):
        seqarena.eval(run("mine.py:build")["path"], model="mine.py:other")
