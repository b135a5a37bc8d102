"""The floating-point operations of a pass. They are counted and never timed, so every machine finds the same.

`count_flops` has matrix products, convolutions, attention and FFTs. A multiply-add is two, and a complex FFT of size n
is 5 n log₂ n, a real one half that. Attention counts in full even where a causal mask lets a kernel skip some.

`count_work` adds linear solves, and one operation for each element of an element-wise function, a reduction or a scan.
A layer that is made of those alone would otherwise train for free. It also tells what could not be counted.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakSet

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode  # documented, but exported nowhere else
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode, flop_registry, sdpa_flop_count

from seqarena.nn.kernels.attention import flops_on_padding
from seqarena.nn.kernels.precision import without_cudnn

T = TypeVar("T")
Shape = Sequence[int]

PASSES_OF_A_STEP = 3  # the usual rule: a backward pass costs two forward ones

_MOVES = {
    "_local_scalar_dense", "_to_copy", "_unsafe_view", "arange", "bernoulli", "cat", "clone", "complex",
    "constant_pad_nd", "copy", "diag_embed", "embedding", "empty", "empty_like", "empty_strided", "eye", "fill", "flip",
    "full", "full_like", "gather", "im2col", "index", "index_copy", "index_put", "index_select", "lift_fresh",
    "linspace", "new_empty", "new_empty_strided", "new_full", "new_ones", "new_zeros", "normal", "ones", "ones_like",
    "rand", "rand_like", "randint", "randn", "randn_like", "random", "randperm", "reflection_pad1d", "repeat",
    "repeat_interleave", "replication_pad1d", "resize", "roll", "scalar_tensor", "scatter", "select_scatter",
    "slice_scatter", "squeeze", "stack", "t", "transpose", "tril", "triu", "uniform", "unsafe_split",
    "unsafe_split_with_sizes", "unsqueeze", "zero", "zeros", "zeros_like", "_conj_physical", "nonzero",
}  # fmt: skip
_BY_ELEMENT = {
    "_log_softmax", "_safe_softmax", "_softmax", "_weight_norm_interface", "adaptive_avg_pool2d", "all", "amax", "amin",
    "any", "argmax", "argmin", "avg_pool2d", "binary_cross_entropy_with_logits", "count_nonzero", "cummax", "cummin",
    "cumprod", "cumsum", "elu", "floor_divide", "gelu", "glu", "hardswish", "hardtanh", "index_add", "leaky_relu",
    "linalg_vector_norm", "log_sigmoid_forward", "logcumsumexp", "logsumexp", "masked_fill", "max",
    "max_pool2d_with_indices", "mean", "min", "mish", "native_batch_norm", "_native_batch_norm_legit", "native_dropout",
    "native_group_norm", "native_layer_norm", "nll_loss_forward", "polar", "prod", "scatter_add", "softplus",
    "softshrink", "sort", "std", "sum", "topk", "upsample_linear1d", "upsample_nearest1d", "var", "var_mean",
    "_fused_rms_norm", "_prelu_kernel", "_thnn_fused_gru_cell", "_thnn_fused_lstm_cell", "ge", "gt", "le", "lt",
    "abs",
}  # fmt: skip
_WAYS_OUT = {"numpy", "data_ptr", "tolist", "__array__", "__dlpack__", "__cuda_array_interface__"}


@dataclass
class Work:
    flops: int = 0
    products: int = 0
    """Those of `flops` that `count_flops` counts."""
    calls: int = 0
    """Of kernels, which is what a loop in Python multiplies."""
    solves_triangular: bool = False
    unknown: set[str] = field(default_factory=set)


def rough_flops(parameters: float, positions: int) -> float:
    """Of a forward pass that is not run: a multiply-add for each weight at each position."""
    return 2 * parameters * positions


def count_flops(work: Callable[[], object]) -> int:
    # Without oneDNN and cuDNN, a recurrent layer falls apart into products that can be counted.
    counter = FlopCounterMode(display=False, custom_mapping=_further_formulas())
    with without_onednn(), without_cudnn(), counter, flops_on_padding() as idle:
        work()
    return counter.get_total_flops() - sum(idle)


def count_work(forward: Callable[[], object]) -> Work:
    work = Work()

    def watched() -> None:
        with _Escapes(work), _Elements(work):
            forward()

    work.products = count_flops(watched)
    work.flops += work.products
    return work


@contextmanager
def without_onednn() -> Iterator[None]:
    before, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = before


def on_the_cpu(count: Callable[[torch.device], T], model: nn.Module, device: torch.device) -> T:
    """Count there, since other devices have operators with no formula, such as MPS's LSTM and attention.

    A user's layer that runs only on `device` is counted on that. The model is left where it was counted.
    """
    if device.type != "cpu":
        with suppress(Exception):  # which kind depends on the layer
            model.to(cpu := torch.device("cpu"))
            return count(cpu)
    model.to(device)
    return count(device)


def _further_formulas() -> dict[Any, Callable[..., int]]:
    aten = torch.ops.aten  # the counter meets the operators that torch dispatches to, and not its public functions
    return {
        aten._fft_c2c: lambda shape, dims, *_, **__: 2 * _real_fft(shape, dims),
        aten._fft_r2c: lambda shape, dims, *_, **__: _real_fft(shape, dims),
        aten._fft_c2r: lambda _, dims, *__, out_shape: _real_fft(out_shape, dims),
        aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, v, *_, **__: sdpa_flop_count(q, k, v),
        aten.addmm_: _product_in_place,
        aten.baddbmm_: _product_in_place,
    }


def _real_fft(shape: Shape, dims: Sequence[int]) -> int:
    return round(2.5 * math.prod(shape) * math.log2(math.prod(shape[dim] for dim in dims)))


def _product_in_place(total: Shape, left: Shape, *_: Any, **__: Any) -> int:
    return 2 * math.prod(total) * left[-1]


class _Elements(TorchDispatchMode):
    def __init__(self, work: Work) -> None:
        super().__init__()
        self._work, self._products = work, {*flop_registry, *_further_formulas()}
        self._unwritten = WeakSet[torch.UntypedStorage]()

    def __torch_dispatch__(self, operation: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        packet = operation.overloadpacket
        if packet not in self._products:
            with self:  # without autograd, an operation may arrive before it is taken apart
                if (parts := operation.decompose(*args, **(kwargs or {}))) is not NotImplemented:
                    return parts
        result, name = operation(*args, **(kwargs or {})), packet.__name__.removesuffix("_")
        self._work.calls += 1
        self._watch_writes(operation, name, args, kwargs or {}, result)
        if operation.namespace not in ("aten", "prim", "profiler"):
            self._work.unknown.add(str(packet))
        elif operation.namespace != "aten" or packet in self._products or operation.is_view or name in _MOVES:
            pass
        elif torch.Tag.pointwise in operation.tags or name in _BY_ELEMENT:
            self._work.flops += max(each.numel() for each in tree_leaves((args, result)) if isinstance(each, Tensor))
        elif name in ("linalg_solve_triangular", "_linalg_solve_ex"):
            matrix, sides = args[0], args[1].numel() // max(1, args[0][..., 0].numel())
            self._work.solves_triangular |= name == "linalg_solve_triangular"
            factoring = 0 if name == "linalg_solve_triangular" else 2 * matrix.shape[-1] // 3 + sides
            self._work.flops += matrix.numel() * (sides + factoring)
        elif name in ("mv", "dot", "addmv"):
            self._work.flops += 2 * max(each.numel() for each in args if isinstance(each, Tensor))
        elif name != "_linalg_check_errors":
            self._work.unknown.add(str(packet))
        return result

    def _watch_writes(self, operation: Any, name: str, args: tuple[Any, ...], kwargs: Any, result: Any) -> None:
        """A compiled extension shows in no other way: something reads an empty tensor that nothing has written."""
        if operation.is_view or operation.namespace != "aten":
            return
        given = dict(zip((each.name for each in operation._schema.arguments), args, strict=False)) | kwargs
        for argument in operation._schema.arguments:
            if argument.alias_info is not None and argument.alias_info.is_write:
                self._unwritten.difference_update(_storages(given.get(argument.name)))
        if not name.endswith("_like") and not name.startswith("new_") and self._unwritten & set(_storages(given)):
            self._work.unknown.add("a kernel outside PyTorch")
        if "empty" in name:
            self._unwritten.update(_storages(result))


def _storages(tree: Any) -> list[torch.UntypedStorage]:
    dense = (each for each in tree_leaves(tree) if isinstance(each, Tensor) and each.layout == torch.strided)
    return [each.untyped_storage() for each in dense if each.is_floating_point() and each.numel()]


class _Escapes(TorchFunctionMode):
    """Notices real numbers that leave PyTorch, as they do for NumPy, Numba or a kernel in Triton."""

    def __init__(self, work: Work) -> None:
        super().__init__()
        self._work = work

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name in _WAYS_OUT and (args[0].is_floating_point() or args[0].is_complex()):
            self._work.unknown.add(f"work outside PyTorch, through Tensor.{name}")
        return function(*args, **(kwargs or {}))
