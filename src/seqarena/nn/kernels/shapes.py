"""Checks of shapes that are cheap enough for every call. PyTorch would broadcast some faults, and a kernel none."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, get_args

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves  # torch 2.6 has no public pytree


class ShapeError(RuntimeError, ValueError):
    """A bad argument. It is a `RuntimeError` too, as that is what PyTorch's own layers raise."""


class Axis(NamedTuple):
    name: str
    multiple: int
    may_be_one: bool

    @classmethod
    def parse(cls, text: str) -> "Axis":
        """As jaxtyping spells them: `width`, `3*width`, `#width` for that or 1, or a number."""
        multiple, _, name = (f"{text}*" if text.isdigit() else text.removeprefix("#")).rpartition("*")
        return cls(name, int(multiple or 1), text.startswith("#"))

    def wanted(self, sizes: dict[str, int]) -> str:
        if self.name not in sizes:
            return self.name
        size = f"{self.multiple * sizes[self.name]}{' or 1' * self.may_be_one}"
        return f"{f'{self.multiple}*' * (self.multiple > 1)}{self.name}={size}" if self.name else size


class Argument(NamedTuple):
    place: int
    name: str
    axes: tuple[Axis, ...]
    is_open: bool
    """Whether any number of axes may come before `axes`."""
    may_be_complex: bool
    is_index: bool


class Shapes:
    """What the annotations of a function say about its tensors."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.arguments = name, list[Argument]()
        for place, parameter in enumerate(inspect.signature(function).parameters.values()):
            for kind in get_args(parameter.annotation) or [parameter.annotation]:
                if hasattr(kind, "dim_str"):
                    axes = tuple(map(Axis.parse, kind.dim_str.removeprefix("...").split()))
                    is_open, is_complex = kind.dim_str.startswith("..."), "complex64" in kind.dtypes
                    is_index = kind.dtypes == ("int64",)
                    self.arguments.append(Argument(place, parameter.name, axes, is_open, is_complex, is_index))
        self.indices = {each.place for each in self.arguments if each.is_index}
        # A size is set by the first argument that has it plainly, so those that only refer to sizes come last.
        self.arguments.sort(key=lambda each: any(axis.may_be_one or axis.multiple > 1 for axis in each.axes))

    def check(self, *given: Any) -> None:
        """The function's arguments, in order. None stands for a tensor that is left out."""
        sizes, device = {"": 1}, None
        for place, name, axes, is_open, may_be_complex, is_index in self.arguments:
            if (tensor := given[place]) is None:
                continue
            found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
            if isinstance(found, str) or not (
                found == torch.int64 if is_index else found.is_floating_point or (may_be_complex and found.is_complex)
            ):
                numbers = "int64" if is_index else "floating-point numbers"
                raise ShapeError(f"{self.name}: {name} must be a tensor of {numbers}, not {found}")
            if tensor.device != (device := device or tensor.device):
                raise ShapeError(f"{self.name}: {name} is on {tensor.device}, and the rest on {device}. Move it there")
            shape = tensor.shape[-len(axes) :] if is_open else tensor.shape
            fits = len(shape) == len(axes)
            for (axis, multiple, may_be_one), size in zip(axes, shape if fits else (), strict=False):
                if not (may_be_one and size == 1) and size != multiple * sizes.setdefault(axis, size // multiple):
                    fits = False
            if not fits:
                wanted = ", ".join(["..."] * is_open + [axis.wanted(sizes) for axis in axes])
                raise ShapeError(f"{self.name}: {name} has shape {tuple(tensor.shape)}, and needs ({wanted})")


def check_input(layer: nn.Module, x: Tensor, width: int | None) -> None:
    name = type(layer).__name__
    if x.ndim != 3 or (width is not None and x.shape[2] != width):
        raise ShapeError(f"{name} takes inputs of shape (batch, length, {width or 'width'}), not {tuple(x.shape)}")


def check_step(layer: nn.Module, causal: bool, x: Tensor, width: int | None, state: Any, batch_axis: int = 0) -> None:
    """Each tensor of `state`, unless a scalar, has its rows on `batch_axis`."""
    name = type(layer).__name__
    if not causal:
        raise ValueError(f"a bidirectional {name} cannot step; build it with causal=True")
    check_input(layer, x, width)
    for part in () if state is None else tree_leaves(state):
        if isinstance(part, Tensor) and part.ndim > batch_axis and part.shape[batch_axis] != x.shape[0]:
            raise ShapeError(
                f"{name} was given the state of a batch of {part.shape[batch_axis]} with an input batch of "
                f"{x.shape[0]}. Pass the state of the same rows, or None to start afresh"
            )
