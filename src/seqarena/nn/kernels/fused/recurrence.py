"""The GRU's and the plain RNN's loops over time, for the CPU, where PyTorch fuses only the LSTM.

    RNN:  hₜ = tanh(V·xₜ + W·hₜ₋₁ + b)
    GRU:  r, u = σ(V·xₜ + W·hₜ₋₁ + b);   c = tanh(V′·xₜ + b′ + r ⊙ (W′·hₜ₋₁ + b″));   hₜ = u ⊙ hₜ₋₁ + (1 − u) ⊙ c

Each thread takes some rows of the batch through a block of steps. Whatever does not depend on the step before is one
product for the block: the input's terms, and the gradients of the input and the weights. The weights' shape
tells the two apart.
"""

from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor

from seqarena.nn.kernels.fused.products import multiply, packed, product, with_panels
from seqarena.nn.kernels.fused.runtime import Floats, Kernel
from seqarena.nn.kernels.fused.simd import LANES, load, sigmoid, store
from seqarena.nn.kernels.operation import Call
from seqarena.nn.kernels.recurrence import Inputs, Start, States

_STATE_VALUES_IN_BLOCK = 2**18
_ROWS_IN_ITEM = 4


def aligned(run: Callable[..., States], x: Inputs, *others: Tensor) -> States:
    return run(x.contiguous(), *others)


def _blocks(length: int, size: int, width: int) -> list[tuple[int, int]]:
    steps = max(1, _STATE_VALUES_IN_BLOCK // (size * width))
    return [(first, min(first + steps, length)) for first in range(0, length, steps)]


def _rows(steps: Float[Tensor, "length batch width"]) -> Float[Tensor, "row width"]:
    return steps.flatten(0, 1)


def forward(call: Call, x: Inputs, start: Start, *weights: Tensor) -> States:
    weight_ih, weight_hh, bias_ih, bias_hh = weights
    (size, width), gated = start.shape, len(weight_hh) > start.shape[1]
    states, saved = start.new_empty(len(x) + 1, size, width), []
    states[0] = start
    inward, items = packed(weight_ih.T), -(-size // _ROWS_IN_ITEM)
    recurrent = packed(weight_hh.T)
    for first, last in _blocks(len(x), size, width):
        own = states[first : last + 1]
        if gated:
            terms = start.new_empty(last - first, size, 4 * width)
            product(_rows(terms)[:, : 3 * width], bias_ih, _rows(x[first:last]), inward)
            recalled = start.new_empty(size, 3 * width)
            biases = bias_hh.expand_as(recalled)
            _gru_forward(items, own, terms.unflatten(2, (4, -1)), biases, recalled, recurrent)
            saved += [terms] if any(call.needs_grad) else []
        else:
            product(_rows(own[1:]), bias_ih + bias_hh, _rows(x[first:last]), inward)
            _tanh_forward(items, own, recurrent)
    call.kept = [states, *saved]
    return states[1:]


def backward(call: Call, incoming: States) -> tuple[Tensor | None, ...]:
    (x, _, weight_ih, weight_hh, *_), (states, *saved) = call.arguments, call.kept
    (_, size, width), terms = states.shape, len(weight_hh)
    d_inward, d_recurrent = x.new_zeros(x.shape[2], terms), x.new_zeros(width, terms)
    d_bias_ih, d_bias_hh, carried = x.new_zeros(terms), x.new_zeros(terms), x.new_zeros(size, width)
    dx, inward = (torch.empty_like(x), packed(weight_ih)) if call.needs_grad[0] else (None, None)
    items, recurrent = -(-size // _ROWS_IN_ITEM), packed(weight_hh)
    for first, last in reversed(_blocks(len(x), size, width)):
        own, shape = states[first : last + 1], (last - first, size, terms)
        of_state, state_panels = of_input, input_panels = with_panels(x, (last - first) * size, terms)
        shared = (own, incoming[first:last], carried, of_state.view(shape))
        if saved:  # the input's share of c lies outside the reset gate
            of_input, input_panels = with_panels(x, *of_state.shape)
            gates = saved.pop().unflatten(2, (4, -1))
            by_gate = (each.view(*shape[:2], 3, width) for each in (of_state, of_input))
            _gru_backward(items, *shared, gates, *by_gate, recurrent)
        else:
            _tanh_backward(items, *shared, recurrent)
        product(d_recurrent, d_recurrent, _rows(own[:-1]).T, state_panels)
        product(d_inward, d_inward, _rows(x[first:last]).T, input_panels)
        d_bias_hh += (summed := of_state.sum(0))
        d_bias_ih += summed if of_input is of_state else of_input.sum(0)
        if dx is not None and inward is not None:
            product(_rows(dx[first:last]), x.new_zeros(x.shape[2]), of_input, inward)
    return dx, carried, d_inward.T, d_recurrent.T, d_bias_ih, d_bias_hh


@Kernel
def _tanh_forward(first: int, last: int, states: Floats, weights: Floats) -> None:
    """Each state but the first comes in as the input's term."""
    low, high = first * _ROWS_IN_ITEM, min(last * _ROWS_IN_ITEM, states.shape[1])
    for t in range(1, len(states)):
        new = states[t, low:high]
        multiply(new, new, states[t - 1, low:high], weights)
        for b in range(high - low):
            for j in range(0, states.shape[2], LANES):
                store(new, (b, j), 2 * sigmoid(2 * load(new, (b, j))) - 1)


@Kernel
def _tanh_backward(
    first: int, last: int, states: Floats, incoming: Floats, carried: Floats, d_terms: Floats,
    weights: Floats,
) -> None:  # fmt: skip
    low, high = first * _ROWS_IN_ITEM, min(last * _ROWS_IN_ITEM, states.shape[1])
    own = carried[low:high]
    for t in range(len(incoming) - 1, -1, -1):
        for b in range(low, high):
            for j in range(0, states.shape[2], LANES):
                h = load(states, (t + 1, b, j))
                store(d_terms, (t, b, j), (load(incoming, (t, b, j)) + load(carried, (b, j))) * (1 - h * h))
                store(carried, (b, j), 0)
        multiply(own, own, d_terms[t, low:high], weights)


@Kernel
def _gru_forward(
    first: int, last: int, states: Floats, gates: Floats, biases: Floats, recalled: Floats,
    weights: Floats,
) -> None:  # fmt: skip
    """`gates` comes in with the input's three terms, and leaves with r, u, c and W′·hₜ₋₁ + b″."""
    low, high, width = first * _ROWS_IN_ITEM, min(last * _ROWS_IN_ITEM, states.shape[1]), states.shape[2]
    for t in range(len(gates)):
        multiply(recalled[low:high], biases, states[t, low:high], weights)
        for b in range(low, high):
            for j in range(0, width, LANES):
                reset = sigmoid(load(gates, (t, b, 0, j)) + load(recalled, (b, j)))
                update = sigmoid(load(gates, (t, b, 1, j)) + load(recalled, (b, width + j)))
                memory = load(recalled, (b, 2 * width + j))
                candidate = 2 * sigmoid(2 * (load(gates, (t, b, 2, j)) + reset * memory)) - 1
                store(states, (t + 1, b, j), candidate + update * (load(states, (t, b, j)) - candidate))
                store(gates, (t, b, 0, j), reset)
                store(gates, (t, b, 1, j), update)
                store(gates, (t, b, 2, j), candidate)
                store(gates, (t, b, 3, j), memory)


@Kernel
def _gru_backward(
    first: int, last: int, states: Floats, incoming: Floats, carried: Floats, d_terms: Floats, gates: Floats,
    of_state: Floats, of_input: Floats, weights: Floats,
) -> None:  # fmt: skip
    """`of_state` is `d_terms` with an axis for the gates."""
    low, high = first * _ROWS_IN_ITEM, min(last * _ROWS_IN_ITEM, states.shape[1])
    own = carried[low:high]
    for t in range(len(incoming) - 1, -1, -1):
        for b in range(low, high):
            for j in range(0, carried.shape[1], LANES):
                reset, update = load(gates, (t, b, 0, j)), load(gates, (t, b, 1, j))
                candidate, dh = load(gates, (t, b, 2, j)), load(incoming, (t, b, j)) + load(carried, (b, j))
                taken = dh * (1 - update)
                d_candidate = taken * (1 - candidate * candidate)
                d_memory = d_candidate * reset
                d_reset = d_memory * load(gates, (t, b, 3, j)) * (1 - reset)
                d_update = taken * update * (load(states, (t, b, j)) - candidate)
                store(of_state, (t, b, 0, j), d_reset)
                store(of_state, (t, b, 1, j), d_update)
                store(of_state, (t, b, 2, j), d_memory)
                store(of_input, (t, b, 0, j), d_reset)
                store(of_input, (t, b, 1, j), d_update)
                store(of_input, (t, b, 2, j), d_candidate)
                store(carried, (b, j), dh * update)
        multiply(own, own, d_terms[t, low:high], weights)
