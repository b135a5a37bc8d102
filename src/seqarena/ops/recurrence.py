"""The GRU's and the plain RNN's loops over time, for the CPU, where PyTorch fuses only the LSTM.

Whatever does not depend on the step before is done for a block of steps at once: the input's terms, the slopes and the
weights' gradients. A block is long enough to make those large products, and short enough to stay in the cache.
tanh(z) is computed as 2σ(2z) − 1, because on AMD processors PyTorch's own takes four times as long as its sigmoid.
The weights are those of `torch.nn.GRU` and `torch.nn.RNN`, in their order.
"""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable

Inputs = Float[Tensor, "length batch inputs"]
States = Float[Tensor, "length batch width"]
Start = Float[Tensor, "batch width"]

_VALUES_IN_BLOCK = 2**15
_FEWEST_ROWS = 256


def _blocks(length: int, size: int, width: int) -> list[slice]:
    steps = max(1, _FEWEST_ROWS // size, _VALUES_IN_BLOCK // (size * width))
    return [slice(start, min(start + steps, length)) for start in range(0, length, steps)]


def _rows(steps: Float[Tensor, "length batch width"]) -> Float[Tensor, "row width"]:
    return steps.view(-1, steps.shape[2])


def _with_start(start: Start, length: int) -> Float[Tensor, "length+1 batch width"]:
    states = start.new_empty(length + 1, *start.shape)
    states[0] = start
    return states


def _tanh_of_half(doubled: Start, minus_one: Float[Tensor, ""]) -> Start:
    """In place."""
    return torch.add(minus_one, doubled.sigmoid_(), alpha=2, out=doubled)


class _Totals:
    """The gradients of one linear map, added up over the blocks."""

    def __init__(self, weight: Float[Tensor, "outputs inputs"]) -> None:
        self.weight, self.bias = weight.new_zeros(weight.shape[::-1]).t(), weight.new_zeros(len(weight))

    def add(self, grads: Float[Tensor, "length batch outputs"], inputs: Inputs) -> None:
        self.weight.t().addmm_(_rows(inputs).t(), _rows(grads))  # this way round, few inputs are no slow case
        self.bias += _rows(grads).sum(0)


class TanhRecurrence(torch.autograd.Function):
    """hₜ = tanh(V·xₜ + W·hₜ₋₁ + b)"""

    @staticmethod
    def forward(ctx: Any, x: Inputs, start: Start, *weights: Tensor) -> States:
        weight_ih, weight_hh, bias_ih, bias_hh = weights
        x, states, transposed = x.contiguous(), _with_start(start, len(x)), weight_hh.t().contiguous()
        minus_one = start.new_tensor(-1)
        for block in _blocks(len(x), *start.shape):
            new, state = states[1:][block], states[block.start]
            torch.addmm(bias_ih + bias_hh, _rows(x[block]), weight_ih.t(), beta=2, alpha=2, out=_rows(new))
            for step in new.unbind():
                state = _tanh_of_half(step.addmm_(state, transposed, alpha=2), minus_one)
        ctx.save_for_backward(x, states, weight_ih, weight_hh)
        return states[1:]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, incoming: States) -> tuple[Tensor | None, ...]:
        x, states, weight_ih, weight_hh = ctx.saved_tensors
        inward, recurrent, carried = _Totals(weight_ih), _Totals(weight_hh), torch.zeros_like(states[0])
        x_grad = torch.empty_like(x) if ctx.needs_input_grad[0] else None
        for block in reversed(_blocks(len(x), *carried.shape)):
            grads = torch.cat([torch.zeros_like(carried)[None], incoming[block]])
            grads[-1] += carried
            steps, new = grads.unbind(), states[1:][block].unbind()
            for time in reversed(range(len(new))):
                torch.ops.aten.tanh_backward.grad_input(steps[time + 1], new[time], grad_input=steps[time + 1])
                steps[time].addmm_(steps[time + 1], weight_hh)
            carried = steps[0]
            inward.add(grads[1:], x[block])
            recurrent.add(grads[1:], states[block])
            if x_grad is not None:
                torch.mm(_rows(grads[1:]), weight_ih, out=_rows(x_grad[block]))
        return x_grad, carried, inward.weight, recurrent.weight, inward.bias, recurrent.bias


class GruRecurrence(torch.autograd.Function):
    """r, u = σ(V·xₜ + W·hₜ₋₁ + b);   c = tanh(V′·xₜ + b′ + r ⊙ (W′·hₜ₋₁ + b″));   hₜ = u ⊙ hₜ₋₁ + (1 − u) ⊙ c"""

    @staticmethod
    def forward(ctx: Any, x: Inputs, start: Start, *weights: Tensor) -> States:
        weight_ih, weight_hh, bias_ih, bias_hh = weights
        length, size, width = len(x), *start.shape
        x, states, transposed = x.contiguous(), _with_start(start, length), weight_hh.t().contiguous()
        terms, candidates = start.new_empty(length, size, 3 * width), start.new_empty(length, size, width)
        gate_weight, biases, minus_one = weight_ih[: 2 * width], bias_hh.clone(), start.new_tensor(-1)
        biases[: 2 * width] += bias_ih[: 2 * width]  # the input's share of c lies outside the reset gate
        doubled_weight, doubled_bias = 2 * weight_ih[2 * width :], 2 * bias_ih[2 * width :]
        for block in _blocks(length, size, width):
            own, inputs, state = terms[block], _rows(x[block]), states[block.start]
            _rows(own).copy_(biases)[:, : 2 * width].addmm_(inputs, gate_weight.t())
            torch.addmm(doubled_bias, inputs, doubled_weight.t(), out=_rows(candidates[block]))
            parts = (own, own[..., : 2 * width], *own.chunk(3, -1), candidates[block], states[1:][block])
            for term, gates, reset, update, recalled, candidate, new in zip(*(p.unbind() for p in parts), strict=True):
                term.addmm_(state, transposed)
                gates.sigmoid_()
                _tanh_of_half(candidate.addcmul_(reset, recalled, value=2), minus_one)
                state = torch.lerp(candidate, state, update, out=new)
        ctx.save_for_backward(x, states, terms, candidates, weight_ih, weight_hh)
        return states[1:]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, incoming: States) -> tuple[Tensor | None, ...]:
        x, states, terms, candidates, weight_ih, weight_hh = ctx.saved_tensors
        inward, recurrent, carried = _Totals(weight_ih), _Totals(weight_hh), torch.zeros_like(states[0])
        x_grad = torch.empty_like(x) if ctx.needs_input_grad[0] else None
        through_sigmoid = torch.ops.aten.sigmoid_backward.grad_input
        for block in reversed(_blocks(len(x), *carried.shape)):
            reset, update, recalled = terms[block].chunk(3, -1)
            # Holds each term's slope at first, and its gradient once the loop has passed.
            term_grads = torch.empty_like(terms[block])
            to_reset, to_update, to_recalled = term_grads.chunk(3, -1)
            to_candidate = torch.ops.aten.tanh_backward(1 - update, candidates[block])
            torch.mul(to_candidate, reset, out=to_recalled)
            through_sigmoid(to_candidate * recalled, reset, grad_input=to_reset)
            through_sigmoid(states[block] - candidates[block], update, grad_input=to_update)
            grads = torch.cat([torch.zeros_like(carried)[None], incoming[block]])
            grads[-1] += carried
            parts = (grads[:-1], grads[1:], grads[1:, :, None], term_grads.unflatten(2, (3, -1)), term_grads, update)
            for before, after, spread, slopes, flat, kept in reversed(
                [*zip(*(p.unbind() for p in parts), strict=True)]
            ):
                slopes.mul_(spread)
                before.addcmul_(after, kept).addmm_(flat, weight_hh)
            carried = grads[0]
            recurrent.add(term_grads, states[block])
            torch.mul(grads[1:], to_candidate, out=to_recalled)
            inward.add(term_grads, x[block])
            if x_grad is not None:
                torch.mm(_rows(term_grads), weight_ih, out=_rows(x_grad[block]))
        return x_grad, carried, inward.weight, recurrent.weight, inward.bias, recurrent.bias
