"""Plays a recorded step on tensors of zeros, and builds its graph from the ATen operations that PyTorch makes of it."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode  # exported nowhere else

from seqarena.nn.kernels.scan.contraction import contract
from seqarena.nn.kernels.scan.graph import Graph, Index, Node, Term, Value, apply, number, read, where
from seqarena.nn.kernels.scan.pointwise import POINTWISE
from seqarena.nn.kernels.scan.refusal import CannotCompile, Line
from seqarena.nn.kernels.scan.rewrites import REWRITES
from seqarena.nn.kernels.scan.tape import Step, Tape, storage_of
from seqarena.nn.kernels.scan.views import Aligned, View, align, merged
from seqarena.utils.errors import describe

Kind = tuple[tuple[int, ...], torch.dtype]
Labelled = tuple[Tensor, Sequence[Hashable]]

_MOST_OPERATIONS = 2000
_FILLS = {"zeros": 0, "empty": 0, "ones": 1, "full": None, "scalar_tensor": None}
_SELECTIONS = {"clone", "cat", "detach", "flip", "where", "masked_fill", "clamp", "remainder", "amax", *_FILLS}
_VIEWS = {
    "alias", "diagonal", "expand", "permute", "select", "slice", "split", "split_with_sizes", "squeeze", "t",
    "transpose", "unbind", "unfold", "unsqueeze", "unsafe_split", "unsafe_split_with_sizes", "_reshape_alias",
    "lift_fresh",
}  # fmt: skip


def lower(
    step: Step, tape: Tape, states: Sequence[Kind], inputs: Sequence[Kind], constants: Sequence[Kind]
) -> tuple[Graph, list[Kind]]:
    """The graph, and what kind of tensor each output is."""
    lowering = _Lowering(step, tape)
    try:
        # The first keeps `einsum` and `matmul` whole. The second shows where PyTorch itself switches gradients off.
        with torch.inference_mode(), torch.enable_grad(), torch.device("cpu"):
            leaves = [[lowering.leaf(*kind) for kind in kinds] for kinds in (states, inputs, constants)]
            with lowering:
                results = step.replay(leaves[0] + leaves[1], leaves[2], lowering.enter)
            outputs, ends = results[: len(results) - len(states)], results[len(results) - len(states) :]
            next_states = [lowering.result(*pair) for pair in zip(ends, leaves[0], strict=True)]
            given = [list(map(lowering.node_of, tensors)) for tensors in leaves]
            graph = Graph(given[0], given[1], given[2], list(map(lowering.result, outputs)), next_states)
    except CannotCompile as refusal:
        raise CannotCompile(refusal.reason, lowering.line) from None
    except (RuntimeError, TypeError, IndexError, AttributeError, ValueError) as error:
        raise CannotCompile(f"could not be played again ({describe(error)})", lowering.line) from None
    return graph, [(tuple(each.shape), each.dtype) for each in outputs]


class _Lowering(TorchDispatchMode):
    """Every result is a new contiguous tensor, whose storage stands for a node."""

    def __init__(self, step: Step, tape: Tape) -> None:
        super().__init__()
        self._step, self._tape, self._call, self._values = step, tape, 0, list[Tensor]()
        self.line: Line | None = None
        self._stored: dict[int, tuple[Tensor, Node]] = {}
        self._read_only: set[int] = set()
        self._claimed: set[Node] = set()
        self._just_filled: Node | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or it would be imported, which takes longer than all that is done here."""
        return False

    def enter(self, call: int, values: list[Tensor]) -> None:
        self.line, self._just_filled, self._call, self._values = self._tape.lines[call], None, call, values
        if len(self._stored) > _MOST_OPERATIONS:
            raise CannotCompile(f"has more than {_MOST_OPERATIONS:,} operations")

    def leaf(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        tensor = self._new(torch.empty(shape, dtype=dtype), Node(_squeezed(shape)))
        self._read_only.add(storage_of(tensor))
        return tensor

    def node_of(self, tensor: Tensor) -> Node:
        if storage_of(tensor) not in self._stored:
            raise CannotCompile("uses an empty tensor" if not tensor.numel() else "makes a tensor in an unknown way")
        return self._stored[storage_of(tensor)][1]

    def result(self, tensor: Tensor, state: Tensor | None = None) -> Node:
        """A node that no other result has, with the axes of the state that it follows."""
        if state is None:
            node = self._pointwise(lambda x: x, [tensor], tensor)
        else:
            node = Node(self.node_of(state).shape, [self._written(self.node_of(state), state, tensor)], line=self.line)
        while (value := node.formula) and value.op == "read" and value == read(source := value.arguments[0]):
            if not source.terms or source.shape != node.shape or source in self._claimed:
                break
            node = source
        self._claimed.add(node)
        return node

    def __torch_dispatch__(self, op: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        name, keywords = op.overloadpacket.__name__, keywords or {}
        if op.namespace != "aten" or any(each.is_out for each in op._schema.arguments):
            raise CannotCompile(f"uses {op}")
        given = [
            *arguments,
            *(keywords.get(each.name, each.default_value) for each in op._schema.arguments[len(arguments) :]),
        ]
        if name == "detach_" and self.node_of(arguments[0]) is self._just_filled:  # as `torch.tensor` does by itself
            return arguments[0]
        if name == "lift_fresh" and not arguments[0].ndim:  # a Python number
            return self._lowered("scalar_tensor", arguments[0], [arguments[0].item()])
        if name in _VIEWS:
            return op(*arguments, **keywords)
        if rewrite := REWRITES.get(op.__name__) or REWRITES.get(name):
            with self:
                return rewrite(*given)
        if op in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
            with suppress(RuntimeError):
                return op(*arguments)
            with self:  # PyTorch's result had other strides than ours
                return arguments[0].contiguous().view(arguments[1])
        if name in POINTWISE or hasattr(self, f"_aten_{name}") or _filled(name) in _FILLS:
            return self._lowered(name, op(*arguments, **keywords), given)
        if name.endswith("_") and (name[:-1] in POINTWISE or name[:-1] in REWRITES):
            with self:
                return arguments[0].copy_(getattr(torch.ops.aten, name[:-1])(*arguments, **keywords))
        with self:
            if (result := op.decompose(*arguments, **keywords)) is not NotImplemented:
                return result
        raise CannotCompile("draws random numbers" if torch.Tag.nondeterministic_seeded in op.tags else f"uses {name}")

    def _lowered(self, name: str, result: Tensor, given: list[Any]) -> Any:
        if name == "_to_copy" and result.dtype == torch.int64:
            return self._new(result, self._pointwise(lambda x: apply("detach", apply("trunc", x)), given[:1], result))
        if result.dtype not in (torch.float32, torch.bool) and not (
            result.dtype == torch.int64 and _stays_small(name, given)
        ):
            raise CannotCompile(f"computes in {str(result.dtype).removeprefix('torch.')}")
        if name.endswith("_") and not torch.is_grad_enabled():
            raise CannotCompile("uses a function that changes a tensor without its gradient")
        if not result.is_cpu:
            raise CannotCompile(f"computes on the device {result.device}")
        if not result.numel():
            return result
        if method := getattr(self, f"_aten_{name}", None):
            made = method(result, *given)
            return made if isinstance(made, Tensor) else self._new(result, made)
        if name in POINTWISE:
            return self._new(result, self._pointwise(POINTWISE[name], given, result))
        fill = _FILLS[_filled(name)]
        fill = given[{"scalar_tensor": 0, "new_full": 2}.get(name, 1)] if fill is None else fill
        self._just_filled = Node.of(_squeezed(result.shape), bool(fill) if result.dtype == torch.bool else fill)
        return self._new(result, self._just_filled)

    def _new(self, like: Tensor, node: Node) -> Tensor:
        tensor = torch.zeros(like.shape, dtype=like.dtype)
        self._stored[storage_of(tensor)], node.line = (tensor, node), self.line
        return tensor

    def _aligned(self, operands: Sequence[Labelled], target: View | None = None) -> tuple[Aligned, list[Value]]:
        """A target comes first, so that loop axes are in its order."""
        nodes = [self.node_of(tensor) for tensor, _ in operands]
        fills = [node.formula if node.formula and node.formula.op == "number" else None for node in nodes]
        for kept in range(max(len(node.shape) for node in nodes), -1, -1):
            views = [_view(None if fill else merged(node, kept), *operand)
                     for node, fill, operand in zip(nodes, fills, operands, strict=True)]  # fmt: skip
            if found := align([target or View(None, 0, []), *views]):
                places = zip(views, fills, found.places[1:], strict=True)
                return found, [fill or read(view.node, place) for view, fill, place in places]  # type: ignore[arg-type]
        raise CannotCompile("writes into a slice that cuts across a reshaped axis")

    def _pointwise(self, function: Callable[..., Value], arguments: Sequence[Any], result: Tensor) -> Node:
        tensors = [(each, range(-each.ndim, 0)) for each in arguments if isinstance(each, Tensor)]
        found, values = self._aligned(tensors, _view(None, result, range(-result.ndim, 0)))
        value = function(*[values.pop(0) if isinstance(each, Tensor) else each for each in arguments])
        return Node.of(
            list(found.sizes.values()), apply("ne", value, 0) if result.dtype == torch.bool else value, self.line
        )

    def _written(self, node: Node, target: Tensor, source: Tensor) -> Term:
        """Copies `source` into the part of `node` that the view `target` stands for."""
        found, (value,) = self._aligned([(source, range(-source.ndim, 0))], _view(node, target, range(-target.ndim, 0)))
        return Term(found.sizes, found.places[0], value)

    def _aten_detach(self, result: Tensor, x: Tensor) -> Tensor:
        if self.node_of(x) is self._just_filled:  # as `torch.zeros` does by itself
            return x
        return self._new(result, self._pointwise(lambda value: apply("detach", value), [x], result))

    def _aten_arange(self, result: Tensor, *given: Any) -> Node:
        if result.tolist() != list(range(len(result))):
            raise CannotCompile("uses arange")
        return Node.of(_squeezed(result.shape), Value("position", (Index.of(0),)) if len(result) > 1 else 0)

    def _aten_flip(self, result: Tensor, x: Tensor, dims: Sequence[int]) -> Node:
        found, (value,) = self._aligned([(x, range(x.ndim))])
        flipped = {axis for dim in dims for axis in found.axes[dim % x.ndim]}
        axes = {
            axis: Index(size - 1, ((axis, -1),)) if axis in flipped else Index.of(axis)
            for axis, size in found.sizes.items()
        }
        return Node.of(list(found.sizes.values()), value.at(axes))

    def _aten_cat(self, result: Tensor, pieces: Sequence[Tensor], dim: int) -> Node:
        pieces, dim = [each for each in pieces if each.numel()], dim % result.ndim
        labels = [[(i, "own") if each == dim else each for each in range(result.ndim)] for i in range(len(pieces))]
        found = self._aligned(list(zip(pieces, labels, strict=True)))[0]
        factors = [[found.sizes[axis] for axis in found.axes.get(each, ())] for each in range(result.ndim)]
        factors[dim] = [result.shape[dim]]
        frame = Node(_squeezed([size for each in factors for size in each]))
        targets = torch.empty(result.shape).split([each.shape[dim] for each in pieces], dim)
        return Node(frame.shape, [self._written(frame, *pair) for pair in zip(targets, pieces, strict=True)])

    def _aten_copy_(self, result: Tensor, target: Tensor, source: Tensor, *_: Any) -> Tensor:
        self._require_writable(storage_of(target))
        base, old = self._stored[storage_of(target)]
        source = self._new(target, self._pointwise(lambda x: x, [source], target))  # in the target's type
        term = self._written(old, target, source)
        new = Node(old.shape, [term], line=self.line)
        if target.numel() < base.numel():
            mask = Node(old.shape, [term._replace(value=number(1))], line=self.line)
            new = Node.of(old.shape, where(read(mask), read(new), read(old)), self.line)
        self._stored[storage_of(target)] = base, new
        return target

    def _require_writable(self, storage: int) -> None:
        """PyTorch may have made a view where this replay made a copy, or the reverse. Then a write must go unseen."""
        real, step = list(map(storage_of, self._tape.values)), self._step
        own = {number for number, each in enumerate(self._values) if storage_of(each) == storage}
        written, given = (
            {real[number] for number in own},
            [*real[: self._tape.given], *map(storage_of, self._tape.constants)],
        )
        if storage in self._read_only or not written.isdisjoint(given):
            raise CannotCompile(
                "changes its state, an input or a tensor from outside in place. Write a = a + b for a += b"
            )
        later = {*step.results, *(number for *_, numbers in step.calls[self._call + 1 :] for number in numbers)}
        if (
            any(real[each] in written and each not in own for each in later if 0 <= each < len(self._values))
            or len(written) > 1
        ):
            raise CannotCompile(
                "changes a tensor in place that may share its memory with another. Write a = a + b for a += b"
            )

    def _reduced(self, x: Tensor, dims: Any) -> tuple[dict[int, int], list[int], Value]:
        found, (value,) = self._aligned([(x, range(x.ndim))])
        gone = {dim % max(1, x.ndim) for dim in dims} if isinstance(dims, list | tuple) and dims else range(x.ndim)
        return found.sizes, [axis for dim in range(x.ndim) if dim not in gone for axis in found.axes[dim]], value

    def _aten_sum(self, result: Tensor, x: Tensor, dims: Any, *_: Any) -> Node:
        if result.dtype == torch.bool:
            raise CannotCompile("sums into truth values")
        sizes, kept, value = self._reduced(x, dims)
        return contract([value], sizes, kept, self.line)

    def _aten_amax(self, result: Tensor, x: Tensor, dims: Any, *_: Any) -> Node:
        sizes, kept, value = self._reduced(x, dims)
        return Node(tuple(sizes[axis] for axis in kept), [Term(sizes, tuple(map(Index.of, kept)), value)], "max")

    def _aten_einsum(self, result: Tensor, equation: str, operands: Sequence[Tensor], *_: Any) -> Node:
        left, arrow, right = equation.replace(" ", "").replace("...", ".").partition("->")
        if not arrow:
            right = "." * ("." in left) + "".join(
                sorted(each for each in left if each.isalpha() and left.count(each) == 1)
            )
        labelled = [(each, _labels(text, each.ndim)) for each, text in zip(operands, left.split(","), strict=True)]
        found, values = self._aligned(labelled)
        kept = [axis for label in _labels(right, result.ndim) for axis in found.axes[label]]
        return contract(values, found.sizes, kept, self.line)


def _stays_small(name: str, given: Sequence[Any]) -> bool:
    """Whole numbers are held as float32, so they may be counted and chosen from, and may not grow faster."""
    if name in ("add", "sub", "rsub"):
        return all(isinstance(each, int) and abs(each) <= 1 for each in given[1:])
    if name == "sum":
        return bool(given[0].dtype == torch.bool)
    return _filled(name) in _SELECTIONS and all(abs(each) < 2**23 for each in given if isinstance(each, int | float))


def _filled(name: str) -> str:
    return name.removeprefix("new_").removesuffix("_like")


def _labels(text: str, count: int) -> list[Hashable]:
    """A dot stands for the dimensions that have no letter, which are counted from the last."""
    return [label for each in text for label in (range(len(text) - 1 - count, 0) if each == "." else [each])]


def _view(node: Node | None, tensor: Tensor, labels: Sequence[Hashable]) -> View:
    return View(node, int(tensor.storage_offset()), list(zip(labels, tensor.shape, tensor.stride(), strict=True)))


def _squeezed(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)
