"""`check` finds a Python loop over time, rewrites it where it rightly can, and holds a fast form to a slow one."""

import runpy
import shutil
from contextlib import nullcontext
from pathlib import Path
from textwrap import indent

import pytest
import torch
from support import cli

import seqarena
from seqarena.api.checks import CHECKS
from seqarena.examine.loops import advice

EXAMPLE = Path(__file__).parents[2] / "examples" / "delta_product.py"
START = """\
import torch
from torch import nn
from seqarena.nn import scan as public_scan


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.{name} = nn.Linear(width, width)

    def cell(self, x, h):
        for _ in range(2):
            h = (h + x).tanh()
        return h

    def forward(self, x):
        a, h, length = self.{name}(x).sigmoid(), x.new_zeros(len(x), x.shape[2]), x.shape[1]
"""
FIRST = START.count("\n") + 1
STACKED = "\nreturn torch.stack(ys, 1)"
PLAIN = "ys = []\nfor t in range(length):\n    h = a[:, t] * h + x[:, t]  # ½ and ½\n    ys.append(h)" + STACKED

REWRITTEN = {
    "range": PLAIN,
    "unbind": "ys = []\nfor a_t in a.unbind(1):\n    h = self.cell(a_t, h)\n    ys += [h]" + STACKED,
    "zip": "ys = []\nfor u, v in zip(torch.unbind(a, dim=1), x.transpose(0, 1)):\n    ys.append(h + v)\n"
    "    h = u * h + v" + STACKED,
    "enumerate": "y = torch.empty_like(x)\nfor i, u in enumerate(a.unbind(1)):\n    h = u * h + x[:, i, :]\n"
    "    y[:, i] = h\nreturn y",
    "time first": "ys, a = [], a.transpose(0, 1)\nfor t in range(0, length):\n    h = (h + a[t]).sin()\n"
    "    ys.append(h)\nreturn torch.stack(ys).transpose(0, 1)",
    "time last": "y, a, c = torch.zeros_like(x.mT), a.mT, h\nfor t in range(length):\n    c = c * a[..., t] + h + 1\n"
    "    h = c.tanh()\n    y[:, :, t] = (\n        h\n        + c\n    )\nreturn y.mT",
    "slices": "ys, h = [], h[:, None]\nfor t in range(length):\n    h = a[:, t : t + 1] * (h + 1)\n    ys.append(h)\n"
    "return torch.cat(ys, dim=1)",
    "in a loop of fixed length": "for _ in range(2):\n    ys = []\n    for t in range(length):\n"
    "        h = a[:, t] * (h + 1)\n        ys.append(h)\n    a = torch.stack(ys, 1)\n    h = h * 0\nreturn a",
}
NOT_REWRITTEN = {
    "uses `t` other than": PLAIN.replace("+ x[:, t]", "+ x[:, t] / (t + 1)"),
    "reads its earlier outputs": PLAIN.replace("* h +", "* (ys[-1] if ys else h) +"),
    "writes into `self`": PLAIN.replace("    ys.append", "    self.last = h.detach()\n    ys.append"),
    "no `for` statement": "ys = []\nwhile len(ys) < length:\n    ys.append(h := h * a[:, len(ys)] + 1)" + STACKED,
    "is no `for`": "pass\nys = [h := h * a[:, t] + 1 for t in range(length)]" + STACKED,
    "runs over `reversed": PLAIN.replace("range(length)", "reversed(range(length))"),
    "the obvious rewrite": PLAIN.replace("ys = []", "ys = [h]").replace("range(length)", "range(length - 1)"),
    "computes something else": PLAIN.replace("ys = []", "ys = [h]").replace("1)", "1)[:, :length]"),
}
ON_SCAN = "def step(h, a, x):\n    h = a * h + x\n    return h, h\nreturn public_scan(step, h, a, x)[0]"
WITHOUT = {
    "fixed length": "for _ in range(40):\n    a = a.tanh()\nreturn a",
    "chunks": "ys = []\nfor chunk in a.split(8, 1):\n    for _ in range(2):\n        chunk = chunk.tanh()\n"
    "    ys.append(chunk.cumsum(1) + h[:, None])\n    h = ys[-1][:, -1]\nreturn torch.cat(ys, 1)",
    "a mask": "mask = torch.zeros(length, length)\nfor t in range(length):\n    mask[t, : t + 1] = 1\nreturn mask @ a",
    "scan": ON_SCAN.replace("a * h + x", "self.cell(a, h)"),
}


def written(body, file="layer.py", name="gate"):
    Path(file).write_text(START.format(name=name) + indent(body, " " * 8) + "\n", encoding="utf-8")
    return f"{file}:Layer"


def only(name, model, **options):
    skipped = [each for each in CHECKS if each != name]
    return seqarena.check(model, skip=skipped, **{"set": {"model.width": 4}, "length": 17} | options)["checks"][name]


def pasted(file, rewrite, into):
    lines = Path(file).read_text(encoding="utf-8").split("\n")
    lines[rewrite["first"] - 1 : rewrite["last"]] = rewrite["lines"]
    Path(into).write_text("\n".join(lines), encoding="utf-8")


@pytest.fixture(autouse=True)
def _quick(here, monkeypatch, request):
    """What most tests here are about is the source, so they wait for no compiler and no clock."""
    monkeypatch.setattr(advice, "_SECONDS", 0)
    with nullcontext() if request.node.get_closest_marker("slow") else seqarena.nn.unfused():
        yield


@pytest.mark.parametrize("kind", REWRITTEN)
def test_the_rewrite_can_be_pasted_over_the_loop(kind):
    (loop,) = only("loop_over_time", written(REWRITTEN[kind]))["evidence"]["loops"]
    assert (Path(loop["file"]).name, loop["line"], loop["obstacle"]) == (
        "layer.py",
        FIRST + 1 + ("fixed" in kind),
        None,
    )
    pasted("layer.py", loop["rewrite"], "fast.py")
    slow, fast = (runpy.run_path(file)["Layer"](3) for file in ("layer.py", "fast.py"))
    fast.load_state_dict(slow.state_dict())
    torch.testing.assert_close(fast(x := torch.randn(2, 6, 3)), slow(x))
    assert "for t" not in Path("fast.py").read_text(encoding="utf-8")
    assert ("# ½ and ½" in "".join(loop["rewrite"]["lines"])) == (kind == "range")


@pytest.mark.parametrize("obstacle", NOT_REWRITTEN)
def test_a_loop_that_cannot_be_rewritten_is_named_with_the_reason(obstacle):
    finding = only("loop_over_time", written(NOT_REWRITTEN[obstacle]))
    (loop,) = finding["evidence"]["loops"]
    assert (finding["passed"], loop["line"], loop["rewrite"]) == (None, FIRST + 1, None)
    assert obstacle in loop["obstacle"]


@pytest.mark.parametrize("kind", WITHOUT)
def test_other_loops_raise_no_alarm(kind):
    assert only("loop_over_time", written(WITHOUT[kind]), length=64)["passed"]


@pytest.mark.slow
def test_a_step_that_scan_refuses_is_advice_and_one_that_it_compiles_gives_no_warning(recwarn):
    noisy = " + self.training * torch.rand_like(x)"
    finding = only("loop_over_time", written(ON_SCAN.replace("h + x", "h + x" + noisy)))
    assert finding["passed"] is None
    assert "draws random numbers" in finding["evidence"]["not_compiled"]["reason"]
    (loop,) = only("loop_over_time", written(PLAIN.replace("  # ½", noisy + ".mean(1)  #")))["evidence"]["loops"]
    assert "scan would not compile" in loop["obstacle"]
    recwarn.clear()
    checks = seqarena.check(written(ON_SCAN), against=written(PLAIN, "slow.py"), length=17, set={"model.width": 4})
    assert [checks["checks"][name]["passed"] for name in ("loop_over_time", "equivalence")] == [True, True]
    assert [str(each.message) for each in recwarn if "scan" in str(each.message)] == []


@pytest.mark.slow
def test_the_manual_s_example_goes_from_its_loop_to_scan_and_equals_the_built_in():
    shutil.copy(EXAMPLE, "slow.py")
    result = cli("check", "slow.py:DeltaProduct", "--length", "17", "--set", "model.width=8")
    assert (result.exit_code, "advice" in result.stdout) == (0, True)
    (loop,) = only("loop_over_time", "slow.py:DeltaProduct")["evidence"]["loops"]
    lines = "\n".join(loop["rewrite"]["lines"])
    assert lines in result.stdout
    assert lines in (EXAMPLE.parents[1] / "docs" / "write-a-layer.md").read_text(encoding="utf-8")
    pasted("slow.py", loop["rewrite"], "fast.py")
    document = seqarena.check("fast.py:DeltaProduct", against="deltaproduct", length=17, set={"model.width": 8})
    assert [document["checks"][name]["passed"] for name in ("equivalence", "loop_over_time")] == [True, True]
    assert document["passed"]


@pytest.mark.slow
def test_a_dry_run_points_to_the_loop():
    result = cli("run", "parity", written(PLAIN), "--preset", "quick", "--dry-run")
    assert f"loops over time in Python, at layer.py line {FIRST + 1}" in result.stdout


@pytest.mark.parametrize(
    ("body", "name", "words"),
    [
        (ON_SCAN, "gate", None),
        (ON_SCAN, "other_name", None),
        (ON_SCAN.replace("h + x", "h * 1.001 + x"), "gate", "in the outputs, first at position 1"),
        (ON_SCAN.replace("h + x", "h.detach() + x"), "gate", "in the gradient of the input"),
        (ON_SCAN + " + (self.gate.bias - self.gate.bias.detach())", "gate", "in the gradient of gate.bias"),
        (ON_SCAN + " * (1 + self.training)", "gate", "in training mode"),
        (ON_SCAN + " * (1 + (length > 16))", "gate", "at length 17"),
        (ON_SCAN + " * (float('nan') if length == 3 else 1)", "gate", "at length 3"),
    ],
)
def test_a_fast_form_is_held_to_a_slow_one(body, name, words):
    finding = only("equivalence", written(body, "fast.py", name), against=written(PLAIN))
    assert finding["passed"] is (words is None)
    assert (words or "has the outputs and gradients of layer.py:Layer") in finding["detail"]


class Varied(torch.nn.Module):
    def __init__(self, width, decay=0.9, frozen=1.0, dropout=0.0, penalty=None, gain=1.0):
        super().__init__()
        self.linear, self.norm = torch.nn.Linear(width, width, bias=False), torch.nn.RMSNorm(width)
        self.register_buffer("decay", torch.tensor(decay))
        self.register_buffer("features", torch.randn(width))
        self.frozen = torch.nn.Parameter(torch.tensor(frozen), requires_grad=False)
        self.dropout, self.penalty, self.gain = torch.nn.Dropout(dropout), penalty, gain

    def forward(self, x):
        y = self.norm(1e-3 * self.linear(x + self.features))  # so small that the norm's eps, set by the type, matters
        y = self.dropout(y * self.decay * self.frozen * self.gain)
        return y if self.penalty is None else (y, self.penalty * y.square().mean())


@pytest.mark.parametrize(
    ("fast", "slow", "passed", "words"),
    [
        ({"penalty": 1.0}, {"penalty": 1.0}, True, "has the outputs and gradients"),
        ({"dropout": 0.2}, {"dropout": 0.2}, True, "in evaluation mode alone"),
        ({"decay": 0.8}, {}, False, "in the outputs"),
        ({"frozen": 2.0}, {}, False, "in the outputs"),
        ({"gain": 1.03}, {}, False, "in the outputs"),
        ({}, {"dropout": 0.2}, False, "draws random numbers in training"),
        ({}, {"penalty": 1.0}, False, "in the auxiliary loss"),
    ],
)
def test_constants_dropout_and_auxiliary_losses_are_compared_too(fast, slow, passed, words):
    def build_fast(width):
        torch.rand(1)  # so its random buffer is another
        return Varied(width, **fast)

    def build_slow(width):
        return Varied(width, **slow)

    finding = only("equivalence", build_fast, against=build_slow)
    assert (finding["passed"], words in finding["detail"]) == (passed, True)


def test_a_rewrite_must_hold_in_the_bidirectional_form_too():
    body = "y = torch.zeros_like(x) if self.causal else x.flip(1) * 1\n"
    body += "for t in range(length if self.causal else length // 2):\n    h = a[:, t] * h + x[:, t]\n    y[:, t] = h\n"
    written(body + "return y")
    source = Path("layer.py").read_text(encoding="utf-8").replace("self, width)", "self, width, causal)")
    Path("layer.py").write_text(source.replace("__init__()", "__init__(); self.causal = causal"), encoding="utf-8")
    (loop,) = only("loop_over_time", "layer.py:Layer")["evidence"]["loops"]
    assert "computes something else" in loop["obstacle"]


def test_weights_that_do_not_correspond_are_listed():
    def wider(width):
        return torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.PReLU())

    finding = only("equivalence", wider, against=written(PLAIN))
    assert finding["passed"] is False
    assert "1.weight (1,) here, and none there" in finding["detail"]
    with pytest.raises(seqarena.InputError, match="two single layers"):
        seqarena.check("layer.py:Layer", against="gru+attention")
