"""The GRU's and the plain RNN's loops over time, for the CPU, where PyTorch fuses only the LSTM.

Autograd would form the recurrent weight's gradient once a step. These form it once a sequence, in one large
product, and leave three small operations a step in the backward pass.
"""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable


class TanhRecurrence(torch.autograd.Function):
    """hₜ = tanh(driveₜ + W·hₜ₋₁)"""

    @staticmethod
    def forward(
        ctx: Any,
        drive: Float[Tensor, "length batch width"],
        start: Float[Tensor, "batch width"],
        weight: Float[Tensor, "width width"],
    ) -> Float[Tensor, "length batch width"]:
        states = torch.cat([start[None], drive])
        steps, transposed = states.unbind(), weight.t().contiguous()
        for time in range(len(drive)):
            steps[time + 1].addmm_(steps[time], transposed).tanh_()
        ctx.save_for_backward(states, weight)
        return states[1:]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, incoming: Float[Tensor, "length batch width"]) -> tuple[Tensor, Tensor, Tensor]:
        states, weight = ctx.saved_tensors
        slopes = (1 - states[1:].square()).unbind()
        grads = torch.cat([torch.zeros_like(incoming[:1]), incoming])
        steps = grads.unbind()
        for time in reversed(range(len(incoming))):
            steps[time].addmm_(steps[time + 1].mul_(slopes[time]), weight)
        return grads[1:], grads[0], grads[1:].flatten(0, 1).t() @ states[:-1].flatten(0, 1)


class GruRecurrence(torch.autograd.Function):
    """The equations of `torch.nn.GRU`, given the input's share of the reset, update and candidate terms."""

    @staticmethod
    def forward(
        ctx: Any,
        drive: Float[Tensor, "length batch 3*width"],
        start: Float[Tensor, "batch width"],
        weight: Float[Tensor, "3*width width"],
        bias: Float[Tensor, " 3*width"],
    ) -> Float[Tensor, "length batch width"]:
        length, size, width = len(drive), *start.shape
        terms = bias.repeat(length, size, 1)
        terms[..., : 2 * width] += drive[..., : 2 * width]
        candidates = drive[..., 2 * width :].clone(memory_format=torch.contiguous_format)
        states = start.new_empty(length + 1, size, width)
        states[0] = start
        transposed, state = weight.t().contiguous(), start
        parts = (terms, terms[..., : 2 * width], *terms.chunk(3, -1), candidates, states[1:])
        for term, gates, reset, update, recalled, candidate, new in zip(*(p.unbind() for p in parts), strict=True):
            term.addmm_(state, transposed)
            gates.sigmoid_()
            candidate.addcmul_(reset, recalled).tanh_()
            state = torch.lerp(candidate, state, update, out=new)
        ctx.save_for_backward(states, terms, candidates, weight)
        return states[1:]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, incoming: Float[Tensor, "length batch width"]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        states, terms, candidates, weight = ctx.saved_tensors
        reset, update, recalled = terms.chunk(3, -1)
        to_candidate = (1 - update) * (1 - candidates.square())
        to_recalled = to_candidate * reset
        to_reset = to_recalled * recalled * (1 - reset)
        to_update = (states[:-1] - candidates) * update * (1 - update)
        # Holds each term's slope at first, and its gradient once the loop has passed.
        term_grads = torch.stack([to_reset, to_update, to_recalled], dim=2)
        flat = term_grads.flatten(2)
        grads = torch.cat([torch.zeros_like(incoming[:1]), incoming])
        steps, spread, updates = grads.unbind(), grads.unsqueeze(2).unbind(), update.unbind()
        slopes, flat_steps = term_grads.unbind(), flat.unbind()
        for time in reversed(range(len(incoming))):
            slopes[time].mul_(spread[time + 1])
            steps[time].addcmul_(steps[time + 1], updates[time]).addmm_(flat_steps[time], weight)
        weight_grad = flat.flatten(0, 1).t() @ states[:-1].flatten(0, 1)
        bias_grad = flat.sum((0, 1))
        term_grads[:, :, 2] = grads[1:] * to_candidate  # the input's share is not multiplied by the reset gate
        return flat, grads[0], weight_grad, bias_grad
