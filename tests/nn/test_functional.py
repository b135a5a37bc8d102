"""The public kernels and `OneWayLayer`, as somebody else's model uses them."""

import copy

import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import seqarena.nn
from seqarena.nn import OneWayLayer, functional
from seqarena.nn.functional import fft_convolution, linear_attention, linear_scan, selective_scan

BATCH, LENGTH = 2, 7


def sequences(*shapes):
    return [torch.rand(BATCH, LENGTH, *shape) for shape in shapes]


def attention_loop(q, k, v, g, beta):
    S, outputs = torch.zeros(BATCH, 2, 3, 4), []
    for t in range(LENGTH):
        S, key = g[:, t, :, None, None].exp() * S, k[:, t, :, :, None]
        S = S + key * (beta[:, t, :, None] * (v[:, t] - (key * S).sum(2)))[:, :, None]
        outputs.append((q[:, t, :, :, None] * S).sum(2))
    return torch.stack(outputs, 1), S


def scan_loop(a, x):
    h = 0
    return torch.stack([h := a * h + x[:, t] for t in range(LENGTH)], 1), h


def selective_loop(x, delta, A, B, C):
    h, outputs = 0, []
    for t in range(LENGTH):
        h = (delta[:, t, None] * A).exp() * h + B[:, t, :, None] * (delta * x)[:, t, None]
        outputs.append((C[:, t, :, None] * h).sum(1))
    return torch.stack(outputs, 1), h


def convolution_loop(x, kernel):
    return torch.stack([sum(kernel[:, j] * x[:, t - j] for j in range(min(t + 1, 5))) for t in range(LENGTH)], 1)


def case(name):
    torch.manual_seed(0)
    q, k, v, g, beta, x, delta, B, C = sequences((2, 3), (2, 3), (2, 4), (2,), (2,), (5,), (5,), (3,), (3,))
    return {
        "linear_attention": (linear_attention, attention_loop, [q, k, v, -g, beta]),
        "linear_scan": (linear_scan, scan_loop, [torch.rand(5), x]),
        "selective_scan": (selective_scan, selective_loop, [x, delta, -torch.rand(3, 5), B, C]),
        "fft_convolution": (fft_convolution, convolution_loop, [x, torch.randn(5, 5)]),
    }[name]


def loss(results):
    return sum(each.sin().sum() for each in (results if isinstance(results, tuple) else [results]))


def with_gradients(function, arguments):
    arguments = [each.clone().requires_grad_() for each in arguments]
    return (results := function(*arguments)), torch.autograd.grad(loss(results), arguments)


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", functional.__all__)
def test_it_equals_its_loop_also_as_one_compiled_graph(name, compiled):
    kernel, loop, arguments = case(name)
    kernel = torch.compile(kernel, fullgraph=True, backend="aot_eager") if compiled else kernel
    assert_close(with_gradients(kernel, arguments), with_gradients(loop, arguments), atol=1e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", functional.__all__)
def test_one_compiled_graph_serves_any_length(name):
    (kernel, _, arguments), counter = case(name), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(lambda *given: kernel(*given), fullgraph=True, backend=counter)
    torch.compiler.reset()
    for length in (7, 6, 70, 33):
        given = [
            torch.rand(BATCH, length, *each.shape[2:]) * each.mean() if each.ndim > 2 else each for each in arguments
        ]
        assert_close(with_gradients(compiled, given), with_gradients(kernel, given), atol=1e-4, rtol=1e-4)
    assert counter.frame_count == 2  # the second has the length as a variable


@pytest.mark.parametrize("name", functional.__all__)
def test_vmap_of_it_and_of_its_gradient_equal_separate_calls(name):
    kernel, loop, arguments = case(name)
    gradient = torch.func.grad(lambda *given: loss(kernel(*given)), tuple(range(len(arguments))))
    for mapped in (range(len(arguments)), [0], [len(arguments) - 1]):
        halved = [each / 2 if at in mapped else each for at, each in enumerate(arguments)]
        both = [torch.stack([arguments[at], each]) if at in mapped else each for at, each in enumerate(halved)]
        axes = tuple(0 if at in mapped else None for at in range(len(arguments)))
        found = torch.vmap(kernel, axes)(*both), torch.vmap(gradient, axes)(*both)
        second = torch.utils._pytree.tree_map(lambda each: each[1], found)
        assert_close(second, with_gradients(loop, halved), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["linear_attention", "linear_scan", "selective_scan"])
def test_a_recurrence_goes_on_from_its_state(name):
    kernel, loop, arguments = case(name)
    start, rest = ([each[:, part] if each.ndim > 2 else each for each in arguments] for part in (slice(3), slice(3, 9)))
    first, state = kernel(*start)
    second, state = kernel(*rest, state=state)
    assert_close((torch.cat([first, second], 1), state), loop(*arguments))


def test_linear_scan_takes_complex_decays_and_sums_half_precision_in_float32():
    a, x = torch.polar(torch.rand(5), torch.rand(5)), torch.randn(BATCH, LENGTH, 5)
    assert_close(linear_scan(a, x), scan_loop(a, x))
    h, state = linear_scan(torch.tensor(1.0), torch.ones(1, 1000, 1, dtype=torch.bfloat16))
    assert (h.dtype, h[0, -1].item(), state.item()) == (torch.bfloat16, 1000, 1000)


X, HEADS = torch.ones(2, 7, 5), torch.ones(2, 7, 3, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linear_attention(X, X, X), r"v has shape \(2, 7, 5\), and needs \(batch, length, head, value\)"),
        (lambda: linear_attention(HEADS, HEADS, HEADS, state=HEADS), r"state has shape .* \(batch=2, head=3, key"),
        (lambda: linear_attention(HEADS, HEADS, HEADS, X), r"log_decay has shape \(2, 7, 5\)"),
        (lambda: linear_scan(X[0], X), r"a has shape \(7, 5\), and needs \(batch=2 or 1, length=7 or 1, channel=5 or"),
        (lambda: linear_scan(torch.ones(4), X), r"a has shape \(4,\)"),
        (lambda: linear_scan(0.5, X), "a must be a tensor"),
        (lambda: linear_scan(X[:, :0], X[:, :0]), "needs at least one position"),
        (lambda: selective_scan(X, X, torch.ones(5, 3), X, X), r"A has shape \(5, 3\), and needs \(state.*channel=5"),
        (lambda: fft_convolution(X, torch.ones(7, 5)), r"kernel has shape \(7, 5\), and needs \(\.\.\., width=5"),
    ],
)
def test_a_wrong_argument_is_named_with_the_right_shape(call, message):
    with pytest.raises(ValueError, match=message):
        call()


class Average(OneWayLayer):
    no_weight_decay = ("rate",)

    def __init__(self, width, causal=True, start=0.0):
        super().__init__()
        self.rate = nn.Parameter(start + torch.randn(width))

    def advance(self, x, state):
        return linear_scan(self.rate.sigmoid(), x, state)


def test_a_subclass_steps_and_reads_both_ways_without_a_line_for_either():
    x, layer = torch.randn(2, 6, 4), Average(4)
    first, state = layer.step(x[:, :2])
    assert_close(torch.cat([first, layer.step(x[:, 2:], state)[0]], 1), layer(x))
    both = copy.deepcopy(Average(4, False, 50.0))
    assert both.backwards.backwards is None
    assert both.backwards.rate.min() > 40
    assert not torch.equal(both.rate, both.backwards.rate)
    joined = both.join(torch.cat([x[:, :4].cumsum(1), x[:, :4].flip(1).cumsum(1).flip(1)], 2))
    assert_close(both(x, torch.tensor([4, 4]))[:, :4], joined)
    assert seqarena.check(Average, set={"model.width": 4}, length=16, strict=True)["checks"]["stepping"]["passed"]


@pytest.mark.parametrize("fixed", [False, True])
def test_the_copy_of_a_subclass_of_a_subclass_has_all_its_arguments(fixed):
    class Wider(seqarena.nn.MinGRU):
        def __init__(self, width, extra=1, **options):
            super().__init__(width, **options | ({"causal": False} if fixed else {}))
            self.extra = nn.Parameter(torch.zeros(extra))

    layer = Wider(4, 3, expand=2, **({} if fixed else {"causal": False}))
    assert (layer.backwards.extra.shape, layer.backwards.in_proj.out_features) == ((3,), 16)
    assert layer.backwards.backwards is None


def test_an_advance_that_forgets_its_state_is_told_so():
    class Forgetful(OneWayLayer):
        def advance(self, x, state):
            return x

    with pytest.raises(TypeError, match=r"Forgetful\.advance must return a pair"):
        Forgetful()(torch.ones(2, 3, 4))
