"""`scan` against the loop in float64, on steps that are put together at random from what people write."""

import os
import random
import warnings

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from seqarena.nn import scan

STEPS = int(os.environ.get("SEQARENA_RANDOM_STEPS", 24))

# Each keeps the shape, is smooth almost everywhere, and is well conditioned for moderate numbers.
UNARY = [
    torch.tanh, torch.sigmoid, F.silu, F.gelu, F.relu, F.softplus, F.logsigmoid, F.elu, F.leaky_relu, F.mish, F.selu,
    F.hardtanh, F.softsign, F.hardswish, torch.sin, torch.cos, torch.erf, torch.abs, torch.neg, torch.atan,
    lambda x: F.gelu(x, approximate="tanh"), lambda x: x.clamp(-0.5, 0.7), lambda x: x.tanh().exp(), lambda x: 1 - x,
    lambda x: (x * x + 1).log(), lambda x: (x**2 + 1).rsqrt(), lambda x: x.abs().log1p(), lambda x: x.tanh().expm1(),
    lambda x: (x.square() + 0.5) ** 0.3, lambda x: 2 / (2 + x.sin()), lambda x: x * 0.5 + x.detach() / 4,
    lambda x: x.softmax(-1), lambda x: x.log_softmax(1) / 4, lambda x: F.normalize(x, dim=-1, eps=0.1),
    lambda x: F.layer_norm(x, x.shape[-1:], eps=0.1), lambda x: F.rms_norm(x, x.shape[1:], eps=0.1),
    lambda x: x - x.mean(-1, keepdim=True), lambda x: x - x.amax(1, keepdim=True), lambda x: x.cumsum(-1) / x.shape[-1],
    lambda x: x - x.min(-1, keepdim=True).values, lambda x: x - x.logsumexp(-1, keepdim=True) / 4, lambda x: x.flip(-1),
    lambda x: x / (1 + x.var(-1, keepdim=True, correction=0)), lambda x: x.roll(1, 1), lambda x: F.pad(x, (1, -1)),
    lambda x: torch.cat([x[..., 1:], -x[..., :1]], -1), lambda x: torch.cat(x.chunk(3, -1)[::-1], -1),
    lambda x: torch.stack(x.unbind(1)[::-1], 1), lambda x: x.flatten(1).tanh().view_as(x), lambda x: x.clone().mul_(2),
    lambda x: x.flatten(1).roll(1, 1).view_as(x), lambda x: x.masked_fill(x > 1, 0.25), lambda x: x[..., -1:] * x.cos(),
    lambda x: x.transpose(1, -1).sigmoid().transpose(1, -1), lambda x: x.reshape(-1, x.shape[-1]).softmax(1).view_as(x),
    lambda x: F.group_norm(x, x.shape[1], eps=0.1) if x.shape[1:].numel() > x.shape[1] else x,
    lambda x: x.repeat(*[1] * (x.ndim - 1), 2)[..., ::2], lambda x: with_first_channel(x, x[..., -1] * 2),
]  # fmt: skip
BINARY = [
    torch.add, torch.sub, lambda a, b: a * b.tanh(), torch.maximum, torch.minimum, lambda a, b: a / (1 + b * b),
    lambda a, b: torch.where(a > 0.1, a, b), lambda a, b: torch.lerp(a, b, (a - b).sigmoid()), torch.logaddexp,
    lambda a, b: torch.addcmul(a, a.tanh(), b, value=0.5), lambda a, b: torch.add(a, b, alpha=-2),
    lambda a, b: a * ((a > 0.2) & ~(b < -0.1)).float(), lambda a, b: a * (a * b).mean(-1, keepdim=True).tanh(),
]  # fmt: skip


def with_first_channel(x, values):
    x = x.clone()
    x[..., 0] = values
    return x


class RandomStep(nn.Module):
    """It has a list of tensors for each of three shapes: (batch, head), (batch, head, k) and (batch, head, k, v)."""

    def __init__(self, seed):
        super().__init__()
        self.seed, pick = seed, random.Random(seed).choice
        self.sizes = b, h, k, _ = pick([1, 2, 5, 8]), pick([1, 2, 3]), pick([2, 4, 7, 16, 20, 33]), pick([1, 3, 16, 24])
        self.length, self.linear = pick([4, 9, 17, 26]), nn.Linear(k, k)
        self.blocks, self.gain = nn.Parameter(torch.randn(h, k, k) / k**0.5), nn.Parameter(torch.randn(h, k))
        self.mixing, self.context = (
            nn.Parameter(torch.randn(h * k, h * k) / (h * k)),
            nn.Parameter(torch.randn(b, h, k)),
        )
        self.has_matrix, self.separate_heads = pick([False, True, True]), pick([False, True])

    def draw(self):
        b, h, k, v = self.sizes
        state = [torch.randn(b, h, k), torch.randn(b, h, k, v) if self.has_matrix else torch.randn(b, h)]
        return state, [torch.randn(b, self.length, *shape) for shape in ((h,), (h, k), (h, v))]

    def plan(self):
        pick = random.Random(self.seed).randrange
        return [[pick(2**30) for _ in range(4)] for _ in range(4 + pick(12))]

    def mixed(self, choice, vector, scalar, matrices, key, value):
        ways = [
            lambda: self.linear(vector),
            lambda: torch.einsum("bhi,hij->bhj", vector, self.blocks),
            lambda: vector * self.gain.sigmoid() + self.context,
            lambda: vector * scalar[..., None].tanh(),
            lambda: (vector[..., None] * self.blocks).sum(-2),
            lambda: (vector.flatten(1) @ self.mixing).view_as(vector),
            lambda: (matrices[-1] @ value[..., None])[..., 0] / value.shape[-1],
            lambda: (torch.einsum("bhk,bhkv,bhv->bh", key, matrices[-1], value) / 64).tanh()[..., None] * vector,
        ]
        return ways[choice % (8 if matrices else 6)]()

    def forward(self, plan, state, gate, key, value):
        k, vectors = key.shape[-1], [key, state[0]]
        scalars, matrices = ([gate], [state[1]]) if self.has_matrix else ([gate, state[1]], [])
        for kind, choice, first, second in plan:
            pool = [vectors, matrices or vectors, vectors, scalars][first % 4]
            x, y, vector = pool[-1], pool[second % len(pool)], vectors[second % len(vectors)]
            if kind % 4 < 2:
                function = UNARY[choice % len(UNARY)]
                pool.append(function(x.flatten(0, 1)).view_as(x) if self.separate_heads and x.ndim > 2 else function(x))
            elif kind % 4 == 2:
                pool.append(BINARY[choice % len(BINARY)](x, y))
            else:
                vectors.append(self.mixed(choice, vector, scalars[-1], matrices, key, value))
                scalars.append(vectors[-1].mean(-1))
                matrices += [each.tanh() + vectors[-1][..., None] * value[..., None, :] / 2 for each in matrices[-1:]]
        other = (matrices or scalars)[-1]
        output = (
            torch.einsum("bhk,bhkv->bhv", key, other).flatten(1) / k if matrices else vectors[-1] + other[..., None]
        )
        return output, (0.5 * state[0] + 0.3 * vectors[-1].tanh(), 0.5 * state[1] + 0.3 * other.tanh())


def loop(step, state, *inputs):
    outputs = []
    for t in range(inputs[0].shape[1]):
        output, state = step(state, *(each[:, t] for each in inputs))
        outputs.append(output)
    return torch.stack(outputs, 1), state


def values_and_gradients(run, step, state, inputs, dtype):
    step, plan, wants = step.to(dtype), step.plan(), random.Random(step.seed).random
    tensors = [each.to(dtype).detach().requires_grad_(wants() < 0.8) for each in (*state, *inputs)]
    y, last = run(lambda *arguments: step(plan, *arguments), tuple(tensors[:2]), *tensors[2:])
    leaves, generator = [each for each in (*tensors, *step.parameters()) if each.requires_grad], torch.Generator()
    loss = sum((each * torch.randn(each.shape, generator=generator)).sum() for each in (y, *last))
    return [y, *last, *(torch.autograd.grad(loss, leaves, materialize_grads=True) if loss.requires_grad else ())]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(STEPS))
def test_a_random_step_is_compiled_and_equals_its_loop(seed):
    torch.manual_seed(seed)
    step = RandomStep(seed)
    state, inputs = step.draw()
    with warnings.catch_warnings(action="error"):
        found = values_and_gradients(scan, step, state, inputs, torch.float32)
    rounded, exact = (values_and_gradients(loop, step, state, inputs, each) for each in (torch.float32, torch.float64))
    for place, (ours, plain, wanted) in enumerate(zip(found, rounded, exact, strict=True)):
        assert ours.shape == wanted.shape
        assert (ours - wanted).abs().max() <= 2e-5 * (1 + wanted.abs().max()) + 4 * (plain - wanted).abs().max(), place
