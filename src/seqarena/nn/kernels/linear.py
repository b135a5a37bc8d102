"""A linear map for large products."""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_SMALLEST_PRODUCT = 2**25  # multiplications; below this, setting up the convolution costs more than it saves
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


def linear(
    x: Float[Tensor, "... inputs"], weight: Float[Tensor, "outputs inputs"], bias: Float[Tensor, " outputs"] | None
) -> Float[Tensor, "... outputs"]:
    """Equal to `functional.linear`.

    On a CPU, PyTorch gives matrix products to MKL and convolutions to oneDNN. MKL leaves AVX-512 unused on
    AMD's processors, so where there is AVX-512 a large product is computed as a 1×1 convolution.
    """
    if not (x.is_cpu and _HAS_AVX512) or x.numel() * len(weight) < _SMALLEST_PRODUCT:
        return functional.linear(x, weight, bias)
    image = x.reshape(1, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)
    # The dilation changes nothing, except that without it a single thread is sent back to MKL.
    y = functional.conv2d(image, weight[:, :, None, None], bias, dilation=(2, 1))
    return y.permute(0, 2, 3, 1).reshape(*x.shape[:-1], len(weight))


class Linear(nn.Linear):
    def forward(self, x: Float[Tensor, "... inputs"]) -> Float[Tensor, "... outputs"]:
        return linear(x, self.weight, self.bias)


class RoutedProducts(TorchFunctionMode):
    """Inside this context, the linear layers of somebody else's model go through `linear`."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if len(args) == 3 and not kwargs:
            if function is functional.linear:
                return linear(*args)
            if function is torch.addmm and args[0].ndim == 1:  # GPT-2's way of writing one
                return linear(args[1], args[2].t(), args[0])
        return function(*args, **(kwargs or {}))
