"""The steps of the DNGPU's cell, with a backward pass of their own.

The state lies between two columns of zeros. A convolution then needs no padding, and the three shifted thirds
are one strided view. Weights are kept channels-last, and the gates' scale and offset are folded into them.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels.operation import Call, Operation

Rows = Float[Tensor, "batch length width"]
Gates = Float[Tensor, "batch length 2*width"]
Bordered = Float[Tensor, "batch length+2 width"]
ForEachStep = Float[Tensor, "step batch length width"]

SATURATION_LIMIT = 0.9


def _image(x: Tensor) -> Tensor:
    return x.unsqueeze(1).permute(0, 3, 1, 2)


def _rows(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)


def _thirds(x: Rows) -> Float[Tensor, "batch length 3 third"]:
    return x.unflatten(2, (3, -1))


def _shifted(state: Bordered) -> Float[Tensor, "batch length 3 third"]:
    """The first third of the channels from the position before, the second from here, the last from the next."""
    size, bordered, width = state.shape
    strides = (state.stride(0), width, width + width // 3, 1)
    return state.as_strided((size, bordered - 2, 3, width // 3), strides, state.storage_offset())


def _convolve(x: Bordered, weight: Tensor, bias: Tensor | None, padding: int = 0) -> Tensor:
    return _rows(functional.conv2d(_image(x), weight, bias, padding=(0, padding)))


def take_step(
    state: Bordered, weights: Sequence[Tensor], mask: Rows | None, gated: Bordered, out: Bordered, *, remember: bool
) -> tuple[Gates, Rows]:
    """Write the next state into `out` and reset ⊙ state into `gated`, whose borders must be zero.

    `weights` are the gates' and the candidate's, each with its bias. Gives both, unclipped if `remember` is set.
    """
    clamp = Tensor.clamp if remember else Tensor.clamp_
    raw_gates = _convolve(state, weights[0], weights[1])
    reset, update = clamp(raw_gates, 0, 1).chunk(2, dim=2)
    torch.mul(reset, state[:, 1:-1], out=gated[:, 1:-1])
    raw_candidate = _convolve(gated, weights[2], weights[3])
    candidate = _masked(clamp(raw_candidate, -1, 1), mask)
    torch.lerp(_thirds(candidate), _shifted(state), _thirds(update), out=_thirds(out[:, 1:-1]))
    return raw_gates, raw_candidate


def _masked(x: Rows, mask: Rows | None) -> Rows:
    return x if mask is None else x.mul_(mask)


def _excesses(raw_gates: Gates, raw_candidate: Rows) -> tuple[Gates, Rows]:
    """How far each value lies beyond the saturation limit. A raw gate is (x + 1) / 2, so its excess counts double."""
    within = raw_gates.clamp((1 - SATURATION_LIMIT) / 2, (1 + SATURATION_LIMIT) / 2)
    return torch.sub(raw_gates, within, out=within), functional.softshrink(raw_candidate, SATURATION_LIMIT)


def unroll_plainly(
    start: Rows, masks: ForEachStep | None, noise: ForEachStep | None, steps: int,
    gate_weight: Float[Tensor, "2*width width 1 3"], gate_bias: Float[Tensor, " 2*width"],
    weight: Float[Tensor, "width width 1 3"], bias: Float[Tensor, " width"],
) -> tuple[Rows, Float[Tensor, ""]]:  # fmt: skip
    """All the steps of training, without writing into any view. Gives the last state and the summed saturation cost."""
    state, cost = start, start.new_zeros(())
    for step in range(steps):
        raw_gates = _convolve(state, gate_weight, gate_bias, padding=1)
        reset, update = raw_gates.clamp(0, 1).chunk(2, dim=2)
        raw = _convolve(reset * state, weight, bias, padding=1)
        candidate = raw.clamp(-1, 1) if masks is None else raw.clamp(-1, 1) * masks[step]
        before, here, after = functional.pad(state, (0, 0, 1, 1)).chunk(3, dim=2)
        shifted = torch.cat([before[:, :-2], here[:, 1:-1], after[:, 2:]], dim=2)
        state = candidate + update * (shifted - candidate) + (0 if noise is None else noise[step])
        cost = cost + sum(functional.softshrink(x, SATURATION_LIMIT).abs().sum() for x in (2 * raw_gates - 1, raw))
    return state, cost


class _BorderedPasses:
    @staticmethod
    def forward(
        call: Call, start: Rows, masks: ForEachStep | None, noise: ForEachStep | None, steps: int, *weights: Tensor
    ) -> tuple[Rows, Float[Tensor, ""]]:
        size, length, width = start.shape
        both = start.new_empty(2, steps + 1, size, length + 2, width)
        both[:, :, :, :: length + 1] = 0
        both[0, 0, :, 1:-1] = start
        states, gated = (part.unbind() for part in both)
        kept, costs = [both], list[Tensor]()
        for step, mask in enumerate([None] * steps if masks is None else masks.unbind()):
            raw = take_step(states[step], weights, mask, gated[step], states[step + 1], remember=True)
            kept += raw
            if noise is not None:
                states[step + 1][:, 1:-1] += noise[step]
            costs += [excess.abs_().sum() for excess in _excesses(*raw)]
        call.kept, totals = kept, torch.stack(costs).view(-1, 2).sum(dim=0)
        return states[-1][:, 1:-1].clone(), 2 * totals[0] + totals[1]

    @staticmethod
    def backward(call: Call, grad: Rows, cost_grad: Float[Tensor, ""]) -> tuple[Tensor | None, ...]:
        (_, masks, _, steps, gate_weight, _, weight, _), (both, *unclipped) = call.arguments, call.kept
        masks = [None] * steps if masks is None else masks.unbind()
        clip_backward = torch.ops.aten.hardtanh_backward.grad_input
        costs = not cost_grad.is_cpu or bool(cost_grad)  # asking a GPU would make it wait
        # A convolution's backward pass is a convolution with the taps turned round.
        gates_back, back = (
            w.flip(3).transpose(0, 1).contiguous(memory_format=torch.channels_last) for w in (gate_weight, weight)
        )
        raw_gates_grads, raw_grads = (raw.new_empty(steps, *raw.shape) for raw in unclipped[:2])
        gates_grad, carried = torch.empty_like(raw_gates_grads[0]), torch.zeros_like(both[0, 0])
        reset_grad, update_grad = gates_grad.chunk(2, dim=2)
        history = zip(both[0, :-1], unclipped[::2], unclipped[1::2], masks, raw_gates_grads, raw_grads, strict=True)
        for state, raw_gates, raw, mask, raw_gates_grad, raw_grad in reversed(list(history)):
            reset, update = raw_gates.clamp(0, 1).chunk(2, dim=2)
            candidate = _masked(raw.clamp(-1, 1), mask)
            torch.mul(_thirds(grad), _shifted(state) - _thirds(candidate), out=_thirds(update_grad))
            kept_grad = grad * update
            clip_backward(_masked(grad - kept_grad, mask), raw, -1, 1, grad_input=raw_grad)
            if costs:
                gate_excess, excess = _excesses(raw_gates, raw)
                raw_grad.addcmul_(excess.sign_(), cost_grad)
            gated_grad = _convolve(raw_grad, back, None, padding=1)
            torch.mul(gated_grad, state[:, 1:-1], out=reset_grad)
            clip_backward(gates_grad, raw_gates, 0, 1, grad_input=raw_gates_grad)
            if costs:
                raw_gates_grad.addcmul_(gate_excess.sign_(), cost_grad, value=2)
            _shifted(carried).copy_(_thirds(kept_grad))
            grad = _convolve(raw_gates_grad, gates_back, None, padding=1).addcmul_(gated_grad, reset)
            grad += carried[:, 1:-1]
        # The weights' gradients are formed once, over all the steps.
        weight_grads = []
        for raws, inputs, w in ((raw_gates_grads, both[0], gate_weight), (raw_grads, both[1], weight)):
            weight_grads += torch.ops.aten.convolution_backward(
                _image(raws.flatten(0, 1)), _image(inputs[:-1].flatten(0, 1)), w, [len(w)],
                [1, 1], [0, 0], [1, 1], False, [0, 0], 1, [False, True, True],
            )[1:]  # fmt: skip
        return grad, None, None, None, *weight_grads


unroll = Operation("diagonal_gru", unroll_plainly, _BorderedPasses)
