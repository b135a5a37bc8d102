"""What a residual block does before its layer, and after it, as one operation each. Without a shift, a norm is RMS."""

from typing import Any

from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels.depthwise import Taps, causal_convolution
from seqarena.nn.kernels.fused.dispatch import is_worth_it
from seqarena.nn.kernels.normalisation import Channels
from seqarena.nn.kernels.operation import Operation
from seqarena.nn.kernels.padding import Sequences

_FEW_WEIGHTS, _MOST_WEIGHTS, _WEIGHTS_FOR_A_ROW = 2**12, 2**16, 256


def feedforward_pays(x: Sequences, weights: int) -> bool:
    """The loops lay a matrix of so many weights out at every call, and then need it to stay in a cache."""
    enough_rows = weights <= max(_FEW_WEIGHTS, _WEIGHTS_FOR_A_ROW * x.shape[0] * x.shape[1])
    return weights <= _MOST_WEIGHTS and is_worth_it(enough_rows)


def _norm(x: Sequences, gain: Channels, shift: Channels | None, eps: float) -> Sequences:
    if shift is None:
        return functional.rms_norm(x, gain.shape, gain, eps)
    return functional.layer_norm(x, gain.shape, gain, shift, eps)


def _norm_convolution(
    x: Sequences, gain: Channels, shift: Channels | None, weight: Taps, bias: Channels, eps: float
) -> Sequences:
    return causal_convolution(_norm(x, gain, shift, eps), weight, bias, False)


def _feedforward(
    x: Sequences, mixed: Sequences, gain: Channels, shift: Channels | None, up: Float[Tensor, "units width"],
    up_bias: Float[Tensor, " units"] | None, down: Float[Tensor, "width inner"], down_bias: Channels | None, eps: float,
) -> Sequences:  # fmt: skip
    """With twice as many units as `down` takes, it is SwiGLU."""
    x, inner = x + mixed, down.shape[1]
    z = functional.linear(_norm(x, gain, shift, eps), up, up_bias)
    active = functional.gelu(z) if len(up) == inner else functional.silu(z[..., :inner]) * z[..., inner:]
    return x + functional.linear(active, down, down_bias)


def _fits_feedforward(*arguments: Any) -> bool:
    up, up_bias, down, down_bias = arguments[4:8]
    return len(up) in (down.shape[1], 2 * down.shape[1]) and (up_bias is None) == (down_bias is None)


norm_convolution = Operation(
    "norm_convolution", _norm_convolution, "seqarena.nn.kernels.fused.norm_convolution",
    takes=lambda x, gain, shift, kernel, bias, _: kernel.shape[2] <= 4 and bias is not None,
)  # fmt: skip
residual_feedforward = Operation(
    "residual_feedforward", _feedforward, "seqarena.nn.kernels.fused.feedforward", takes=_fits_feedforward
)
