"""The calls into flash-linear-attention, made to a stand-in with its arguments and its refusals.

tests/test_gpu.py runs the real one.
"""

import sys
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from seqarena.nn import GLA, KDA, MLSTM, DeltaNet, GatedDeltaNet, Mamba2, Mamba3, unfused
from seqarena.nn.kernels import fla
from seqarena.nn.kernels.linear_attention import chunked_form, linear_attention

KERNELS = {
    Mamba2: "simple_gla", Mamba3: "simple_gla", MLSTM: "simple_gla", GLA: "gla", DeltaNet: "gated_delta_rule",
    GatedDeltaNet: "gated_delta_rule", KDA: "kda",
}  # fmt: skip


@pytest.fixture
def library(monkeypatch):
    """On a CPU that is taken for a GPU with TF32. `calls` has each kernel's name, and the length it was given."""
    library = SimpleNamespace(calls=[], refuses_backward=False)

    def refuse(_):
        raise RuntimeError("this Triton gives incorrect results on this GPU")

    def module(name):
        def kernel(q, k, v, g, beta=None, scale=None, initial_state=None, output_final_state=False):
            assert q.shape == k.shape
            assert k.shape[3] % 2 == v.shape[3] % 2 == 0
            assert g.shape == (q.shape if name in ("gla", "kda") else v.shape[:3])
            assert (beta is not None) == (name in ("gated_delta_rule", "kda"))
            assert beta is None or k.shape[3] <= 256
            assert (initial_state.shape, initial_state.dtype) == ((len(v), *k.shape[2:], v.shape[3]), torch.float32)
            library.calls.append((name, v.shape[1]))
            q = q * (scale or q.shape[3] ** -0.5)
            y, state = chunked_form(q, k, v, g.reshape(*v.shape[:3], -1), beta, initial_state)
            if library.refuses_backward and y.requires_grad:
                y.register_hook(refuse)
            return y, state if output_final_state else None

        return SimpleNamespace(**{f"chunk_{name}": kernel})

    for name in KERNELS.values():
        monkeypatch.setitem(sys.modules, f"fla.ops.{name}", module(name))
    monkeypatch.setattr(fla, "find_spec", lambda name: True)
    monkeypatch.setattr(fla, "_DEVICE", "cpu")
    monkeypatch.setattr(torch.backends.cuda, "matmul", SimpleNamespace(allow_tf32=True))
    fla._works.cache_clear()
    torch.manual_seed(0)
    yield library
    fla._works.cache_clear()


def assert_equals_the_chunks(layer, width):
    def figures():
        first, state = layer.step(x[:, :4])
        y = torch.cat([first, layer.step(x[:, 4:], state)[0]], 1)
        return y, torch.autograd.grad(y.square().sum(), x)

    x = torch.randn(2, 9, width, requires_grad=True)
    found = figures()
    with unfused():
        assert_close(found, figures(), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("width", [32, 30, 15])
@pytest.mark.parametrize("kind", KERNELS)
def test_each_rule_goes_to_its_kernel_at_odd_sizes_too(kind, width, library):
    assert_equals_the_chunks(kind(width), width)
    assert library.calls[1:] == [(KERNELS[kind], 4), (KERNELS[kind], 5)]


@pytest.mark.parametrize("fault", ["at import", "in the backward pass"])
def test_the_chunks_run_where_the_library_cannot(fault, library, monkeypatch, capsys):
    library.refuses_backward = True
    if fault == "at import":
        monkeypatch.setitem(sys.modules, "fla.ops.gated_delta_rule", None)
    assert_equals_the_chunks(GatedDeltaNet(16), 16)
    assert {length for _, length in library.calls}.isdisjoint({4, 5})
    assert capsys.readouterr().err.count("Warning") == 1


@pytest.mark.parametrize("first_call", ["scored", "recomputed"])
def test_the_trial_of_a_kernel_does_not_depend_on_its_caller(first_call, library):
    layer, x = GLA(16), torch.randn(2, 9, 16)
    if first_call == "scored":
        with torch.inference_mode():
            layer(x)
    else:
        checkpoint(layer, x, use_reentrant=False).sum().backward()
    assert library.calls[-1] == ("gla", 9)


@pytest.mark.parametrize(("beta", "called"), [(None, True), (torch.ones(1, 2, 1), False)])
def test_only_the_delta_rule_has_a_largest_key(beta, called, library):
    k = torch.randn(1, 2, 1, 258)
    linear_attention(k, k, torch.randn(1, 2, 1, 2), None, beta)
    assert bool(library.calls) == called
