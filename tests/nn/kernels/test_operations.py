"""Every hand-written pass against its twin in float64, on seeded cases. A new operation needs a line in `CASES`."""

import ast
import pkgutil
import random
import re
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import seqarena.nn.kernels
from seqarena.nn.kernels import fla
from seqarena.nn.kernels.fused.dispatch import unfused
from seqarena.nn.kernels.linear_attention import chunked_form, linear_attention
from seqarena.nn.kernels.operation import OPERATIONS
from seqarena.nn.kernels.shapes import ShapeError

for module in pkgutil.iter_modules(seqarena.nn.kernels.__path__, "seqarena.nn.kernels."):
    import_module(module.name)


class Draw:
    """Tensors whose axes are letters. It remembers them, so the right shapes do not come from the code under test."""

    def __init__(self, seed):
        torch.manual_seed(seed)
        self.seed, self.pick, self.sizes, self.axes = seed, random.Random(seed).choice, {}, []

    def __call__(self, axes, turn=lambda x: x, dtype=torch.float32, grad=True):
        """`3w` is three times `w`. Every other case lies in memory with gaps."""
        self.axes.append(axes.split())
        shape = [int(axis[:-1] or 1) * self.size(axis[-1]) for axis in axes.split()]
        values = turn(torch.randn(shape, dtype=dtype))
        return (torch.stack([values] * 2, -1)[..., 0] if self.seed % 2 else values).requires_grad_(grad)

    def size(self, letter):
        choices = {"b": [1, 2, 5], "t": [1, 2, 9, 33, 34], "h": [1, 3], "j": [1, 2, 4]}.get(letter, [1, 3, 16, 19])
        return self.sizes.setdefault(letter, self.pick(choices))


def unit(x):
    return functional.normalize(x, dim=-1)


def eighths(x):
    """Their sums are exact, so that no ReLU is switched by rounding."""
    return (8 * x).round() / 8


def attention(draw):
    """The seed goes through the rules, and through the loops for narrow and for wide states."""
    by_channel, delta, wide = [(0, 0, 1), (1, 0, 0), (0, 1, 0), (1, 1, 0), (0, 0, 0)][draw.seed % 5]
    draw.sizes |= {"o": 1} | ({"k": 64, "v": draw.pick([5, 64]), "t": [1, 65, 66][draw.seed // 5 % 3]} if wide else {})
    gate = [lambda x: -x.abs() / 8, lambda x: x / 2 - 20, lambda x: -30 * x**2][draw.seed % 3]
    return [
        draw("b t h k", unit), draw("b t h k", unit), draw("b t h v"), draw(f"b t h {'ok'[by_channel]}", gate),
        draw("b t h", lambda x: 2 * (9 * x).sigmoid()) if delta else None, draw("b h k v"),
    ]  # fmt: skip


def selective_scan(draw):
    step = draw.pick([1e-3, 1, 30])
    x, delta, rates = draw("b t c"), draw("b t c", lambda x: step * x.abs()), draw("n c", lambda x: -x.abs())
    return [x, delta, rates, draw("b t n"), draw("b t n"), draw("b n c"), draw.pick([False, True])]


def linear_scan(draw, dtype=torch.float32):
    gain = draw.pick([0, 1, 1e3])
    gates = draw("b t c", lambda x: gain * x / (gain * x).abs().clamp(min=1), dtype)
    return [gates, draw("b t c", dtype=dtype), draw("b c", dtype=dtype)]


def recurrence(draw, gates):
    saturation, inputs = draw.pick([1, 1, 30]), [draw("t b i"), draw("b w")]
    weights = [draw(f"{gates}w {side}", lambda x: x / 5) for side in "iw"]
    return [*inputs, *weights, draw(f"{gates}w", lambda x: saturation * x), draw(f"{gates}w")]


def depthwise(draw):
    draw.sizes["t"] = draw.pick([4, 5, 34])
    return [draw("b t c"), draw("j c"), draw("c"), draw.pick([False, True])]


def convolution(draw):
    tensors, dilation = [draw(axes, eighths) for axes in ("b i t", "c i j", "c")], draw.pick([1, 7])
    outputs, behind = draw.pick([1, draw.size("t")]), draw.pick(range(draw.size("j")))
    return [*tensors, outputs, draw.size("t") - outputs - behind * dilation, dilation]


def fft_convolution(draw):
    draw.sizes |= {"d": draw.pick([1, 2]), "j": draw.pick([1, draw.size("t")])}
    return [draw("b t c"), draw("d c j")]


def diagonal_gru(draw):
    draw.sizes |= {"w": draw.pick([3, 9]), "s": 3, "o": 1, "z": 3}
    start = draw("b t w")
    masks, noise = (draw("s b t w", turn, grad=False) if draw.seed % 3 else None for turn in (torch.sign, torch.sin))
    weights = [draw(axes, lambda x: x / 4) for axes in ("2w w o z", "2w", "w w o z", "w")]
    return [start, masks, noise, 3, *weights]


def batch_norm(draw):
    """As one of two processes that were given the same rows. Like an all-reduce, the sum is hidden from autograd."""
    draw.sizes["r"] = draw.pick([5, 33])
    rows, shares = draw("r c"), draw("r", lambda x: x.softmax(0) / 2, grad=False)
    return [rows, shares, draw("c"), draw("c"), 0.1, lambda part: 2 * part.detach()]


def cross_entropy(draw):
    draw.sizes |= {"r": draw.pick([1, 33, 600]), "v": draw.pick([2, 19, 130]), "c": draw.pick([3, 32, 50])}
    hidden, weight, bias = draw("r c", lambda x: x * draw.pick([0.1, 1, 10])), draw("v c"), draw("v")
    return [hidden, weight, bias, draw("r", lambda x: torch.randint(len(bias), x.shape), grad=False)]


def norm(draw):
    return [draw("c"), draw("c") if draw.seed % 3 else None]


def norm_convolution(draw):
    draw.sizes |= {"o": 1, "t": draw.pick([1, 2, 34, 66, 130]), "j": draw.pick([1, 2, 3, 4])}
    return [draw("b t c"), *norm(draw), draw("c o j"), draw("c"), 0.1]


def feedforward(draw):
    draw.sizes |= {"t": draw.pick([1, 9, 130]), "i": draw.pick([1, 21, 64])}
    rows, gated = [draw("b t c"), draw("b t c"), *norm(draw)], draw.seed in (2, 3)
    if gated:
        draw.sizes["u"] = 2 * draw.size("i")
        return [*rows, draw("u c"), None, draw("c i"), None, 0.1]
    draw.sizes["u"] = draw.size("i")
    return [*rows, draw("u c"), draw("u"), draw("c i"), draw("c"), 0.1]


def whole_attention(draw):
    heads, size = draw.size("h"), [1, 5, 16, 40, 12, 64][draw.seed]
    draw.sizes |= {"i": heads * size, "t": draw.pick([1, 20, 32, 70])}
    return [draw("b t w"), draw("3i w", lambda x: x / draw.pick([2, 8])), draw("w i"), heads, draw.seed % 3 > 0]


def conv1d(draw):
    draw.sizes |= {"o": 1, "j": draw.pick([1, 3, 4, 33]), "t": draw.pick([33, 70, 700])}
    return [draw("b c t"), draw("c o j"), draw("c") if draw.seed % 3 else None, draw.pick([0, 2, 40])]


def mamba2(draw):
    heads, size, states = draw.size("h"), [3, 16, 19, 64, 32, 5][draw.seed], [4, 16, 20, 64, 16, 8][draw.seed]
    inner, channels = heads * size, heads * size + 2 * states
    draw.sizes |= {"i": inner, "c": channels, "p": inner + channels + heads, "o": 1}
    draw.sizes["t"] = draw.pick([1, 2, 33, 70])
    matrices = [draw("b t w"), draw("p w", lambda x: x / 4), draw("w i"), draw("c o j"), draw("c")]
    return [*matrices, draw("h", lambda x: 9 * x), draw("h"), draw("h"), draw("i"), 0.1]


def gated_deltanet(draw):
    heads, keys, values = draw.size("h"), [3, 12, 19, 16, 9, 4][draw.seed], [5, 24, 16, 33, 18, 1][draw.seed]
    channels = heads * (2 * keys + values)
    draw.sizes |= {"v": values, "c": channels, "i": heads * values, "o": 1, "t": draw.pick([1, 2, 33, 70])}
    x, matrices = draw("b t w"), [draw(axes, lambda x: x / 4) for axes in ("c w", "i w", "h w", "h w", "w i")]
    return [x, *matrices, draw("c o j"), draw("h"), draw("h"), draw("v"), draw.pick([1, 2]), 0.1]


CASES = {
    "norm_convolution": norm_convolution,
    "residual_feedforward": feedforward,
    "attention": whole_attention,
    "depthwise_conv1d": conv1d,
    "mamba2": mamba2,
    "gated_deltanet": gated_deltanet,
    "linear_cross_entropy": cross_entropy,
    "linear_attention": attention,
    "selective_scan": selective_scan,
    "linear_scan": linear_scan,
    "complex_linear_scan": lambda draw: linear_scan(draw, torch.complex64),
    "gru": lambda draw: recurrence(draw, 3),
    "rnn": lambda draw: recurrence(draw, 1),
    "depthwise_convolution": depthwise,
    "rectified_convolution": convolution,
    "fft_convolution": fft_convolution,
    "diagonal_gru": diagonal_gru,
    "rms_norm": lambda draw: [draw("b t c", lambda x: x * draw.pick([1e-3, 1, 1e3])), draw("c"), 0.1],
    "batch_norm": batch_norm,
}


def test_no_pass_and_no_loop_escapes_these_cases():
    source, functions, importers, loops = Path(seqarena.__file__).parent, set(), set(), set()
    for path in source.rglob("*.py"):
        text, name = path.read_text(encoding="utf-8"), ".".join(path.relative_to(source.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(text)) if any(map(text.__contains__, ("Function", "fused", "numba"))) else ():
            if isinstance(node, ast.ClassDef) and any(ast.unparse(base).endswith("Function") for base in node.bases):
                functions.add(node.name)
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported = [f"{getattr(node, 'module', '')}.{each.name}".lstrip(".") for each in node.names]
                if any(
                    re.match(r"numba|seqarena.nn.kernels.fused.(?!dispatch|elementary|sealed)", each)
                    for each in imported
                ):
                    importers.add(name.rpartition(".")[0])
        loops |= {name} if "\n@Kernel" in text and "\ndef forward" in text else set()
    assert functions == {"_Differentiable", "_SumAcross"}  # the second is a part of the twin of `batch_norm`
    assert importers == {"seqarena.nn.kernels.fused", "seqarena.datasets.text"}  # the second hashes text
    assert loops <= {each._passes for each in OPERATIONS.values()}
    assert set(OPERATIONS) == {*CASES, "flash_linear_attention", "scan"}  # which have tests of their own


def tensors_of(arguments):
    return [each for each in arguments if isinstance(each, torch.Tensor)]


def in_float64(arguments):
    def widened(x):
        return x.detach().to(torch.promote_types(x.dtype, torch.float64)).requires_grad_(x.requires_grad)

    return [widened(each) if torch.is_tensor(each) and each.dtype != torch.int64 else each for each in arguments]


def several(outputs):
    return [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)


def weighed(tensors):
    """A fixed random sum that is not linear, so that the gradients that go in depend on the arguments too."""
    generator = torch.Generator().manual_seed(1)
    parts = [torch.view_as_real(each.resolve_conj()) if each.is_complex() else each for each in tensors]
    return sum((each.asinh() * torch.randn(each.shape, generator=generator)).sum() for each in parts)


def derivatives(function, arguments, order, in_place=False):
    """Outputs and gradients, or a product with the Hessian."""
    leaves = [each for each in tensors_of(arguments) if each.requires_grad]
    outputs = [each.mul_(-2) if in_place else -2 * each for each in several(function(*arguments))]
    gradients = torch.autograd.grad(weighed(outputs), leaves, create_graph=order == 2, materialize_grads=True)
    if order == 1:
        return [*gradients, *outputs]
    return torch.autograd.grad(weighed([each / 64 for each in gradients]) * 64, leaves, materialize_grads=True)


def assert_near(found, wanted, floor=1.0, tolerance=1e-3):
    for place, (ours, plain) in enumerate(zip(found, wanted, strict=True)):
        assert ours.shape == plain.shape
        assert (ours - plain).abs().max() <= tolerance * max(floor, plain.abs().max()), place


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_passes_give_the_values_of_their_twin(name):
    operation = OPERATIONS[name]
    for seed in range(15 if name == "linear_attention" else 6):
        arguments = CASES[name](Draw(seed))
        first, second = (derivatives(operation.twin, in_float64(arguments), order) for order in (1, 2))
        with (
            patch.object(operation.passes, "forward", wraps=operation.passes.forward) as forward,
            patch.object(operation, "twin", None),
        ):
            found = derivatives(operation, arguments, 1)
            assert forward.call_count == 1
            assert_near(found, first, tolerance=2e-4)
            assert_near(derivatives(operation, arguments, 1, in_place=True), found, tolerance=0)
        assert_near(derivatives(operation, arguments, 2), second)
        if name == "linear_attention":  # the decay's gradient is as small as the decay
            for gradients in (found, derivatives(operation.twin, arguments, 1)):
                assert_near(gradients[3:4], first[3:4], floor=1e-30)


@pytest.mark.parametrize("name", CASES)
def test_no_pass_is_given_a_wrong_shape_type_or_device(name):
    operation = OPERATIONS[name]
    for seed in range(4):
        arguments = CASES[name](draw := Draw(seed))
        letters = [axis[-1] for axes in draw.axes for axis in axes]
        places = [place for place, each in enumerate(arguments) if isinstance(each, torch.Tensor)]
        for place, axes in zip(places, draw.axes, strict=True):
            right = arguments[place].detach()
            wrong = [
                right.float() if right.dtype == torch.int64 else right.real.long(),
                right.to("meta"),
                right.tolist(),
            ]
            wrong += [] if axes == ["b", "t", "c"] and name == "rms_norm" else [right[None], right[0]]
            for index, (axis, size) in enumerate(zip(axes, right.shape, strict=True)):
                may_be_one = name == "linear_attention" and (place, index) == (3, 3)
                for other in {1, size - 1, size + 1, 64 * size} - {size, 1 if may_be_one else size}:
                    if letters.count(axis[-1]) > 1:
                        wrong.append(right.new_empty(*right.shape[:index], other, *right.shape[index + 1 :]))
            for each in wrong:
                with patch.object(operation, "_run", None), pytest.raises(ShapeError, match=name):
                    operation(*arguments[:place], each, *arguments[place + 1 :])


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({*CASES} - {"batch_norm"}))  # a sum over processes has no transforms
def test_pytorchs_other_ways_to_differentiate_agree(name):
    operation, (x, *others) = OPERATIONS[name], CASES[name](Draw(2))
    x, others = x.detach(), [each.detach() if isinstance(each, torch.Tensor) else each for each in others]

    def loss(x, function=operation):
        return weighed(several(function(x, *others)))

    wanted = torch.autograd.grad(loss(x.requires_grad_(), operation.twin), x)[0]
    batched = torch.autograd.grad(loss(x), x, torch.ones(2), is_grads_batched=True)[0]
    checkpointed = torch.autograd.grad(checkpoint(loss, x, use_reentrant=False), x)[0]
    assert_near([torch.func.grad(loss)(x), batched[1], checkpointed], [wanted] * 3)
    with forward_ad.dual_level():
        along = forward_ad.unpack_dual(loss(forward_ad.make_dual(x.detach(), wanted))).tangent
    assert_near([along], [wanted.abs().square().sum()])


@pytest.mark.slow
def test_an_argument_that_is_made_from_another_is_counted_once():
    def tied(q, _, v, log_decay, beta, state):
        return linear_attention(q, q, v * q.sum(), log_decay, beta, state)

    arguments = attention(Draw(3))
    assert_near(derivatives(tied, arguments, 2), unfused()(derivatives)(tied, arguments, 2))


def test_the_gradients_of_a_mean_loss_come_from_the_forward_pass():
    operation, arguments = OPERATIONS["linear_cross_entropy"], cross_entropy(Draw(0))
    wide = in_float64(arguments)
    loss, wanted = operation(*arguments).mean(), torch.autograd.grad(operation.twin(*wide).mean(), wide[:3])
    with patch.object(operation.passes, "_run", None):
        assert_near(torch.autograd.grad(loss, arguments[:3]), wanted, floor=0, tolerance=1e-4)
    for target in (-1, len(arguments[1])):
        with pytest.raises(IndexError, match="tokens"):
            operation(*arguments[:3], torch.full_like(arguments[3], target))


def test_second_derivatives_are_right_after_kernels_of_another_library(monkeypatch):
    class Opaque(torch.autograd.Function):
        """Like a kernel in Triton, its backward pass records nothing."""

        @staticmethod
        def forward(ctx, *arguments):
            outputs, ctx.pull_back = torch.func.vjp(chunked_form, *(each.detach() for each in arguments))
            return tuple(each.clone() for each in outputs)

        @staticmethod
        def backward(ctx, *incoming):
            return tuple(each.detach() for each in ctx.pull_back(incoming))

    arguments = attention(Draw(3))
    wanted = [derivatives(chunked_form, arguments, order) for order in (1, 2)]
    monkeypatch.setattr(fla, "suits", lambda *_: True)
    monkeypatch.setattr(fla, "fla_form", Opaque.apply)
    for order in (1, 2):
        assert_near(derivatives(linear_attention, arguments, order), wanted[order - 1])
