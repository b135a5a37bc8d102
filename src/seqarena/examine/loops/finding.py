"""Finds the loops that turn once for each position, by following a layer's lines at two lengths."""

import ast
import linecache
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch

from seqarena.examine.checks.harness.target import LayerTarget
from seqarena.models.user_layers import plugin_convolutions
from seqarena.plugins.dependencies import PLATFORM

Comprehension = ast.ListComp | ast.GeneratorExp | ast.DictComp | ast.SetComp
LoopNode = ast.For | ast.While | Comprehension

_LONGEST = 256
_TURNS_A_POSITION = 0.5  # a form in chunks has far fewer
_OWN_RUNS = ("seqarena.nn.kernels.", plugin_convolutions.__name__)  # of a scan's step, or of a copy that is on trial


@dataclass(frozen=True, eq=False)
class Loop:
    file: str
    node: LoopNode
    source: str
    """Of the whole file."""
    code: CodeType
    """Of the function in which it ran."""
    callers: list[tuple[str, int]]
    """The file and line of each frame, its own first, when it was first met."""

    @property
    def place(self) -> str:
        return f"{Path(self.file).name} line {self.node.lineno}"

    def encloses(self, other: "Loop") -> bool:
        lines = range(self.node.lineno, (self.node.end_lineno or self.node.lineno) + 1)
        return other is not self and any(file == self.file and line in lines for file, line in other.callers)


def loops_over_time(layer: LayerTarget) -> list[Loop]:
    """The outermost of those whose turns grow with the length. Loops inside a step of `scan` do not count."""
    long = layer.usable_length(_LONGEST)
    short = layer.usable_length(long // 2 + 1)
    if short >= long:
        return []
    follower = _Follower()
    few, many = (follower.turns(layer, length) for length in (short, long))
    growing = [loop for loop in many if many[loop] - few[loop] >= _TURNS_A_POSITION * (long - short)]
    # Two loops on one line enclose each other, and the first stays.
    return [loop for at, loop in enumerate(growing) if not any(_hides(growing, at, by) for by in range(len(growing)))]


def _hides(loops: list[Loop], inner: int, outer: int) -> bool:
    return loops[outer].encloses(loops[inner]) and (outer < inner or not loops[inner].encloses(loops[outer]))


@dataclass
class _Follower:
    _files: dict[str, tuple[str, dict[int, LoopNode]]] = field(default_factory=dict)
    _loops: dict[LoopNode, Loop] = field(default_factory=dict)
    _turns: Counter[Loop] = field(default_factory=Counter)
    _last_work: dict[Loop, int] = field(default_factory=dict)

    def turns(self, layer: LayerTarget, length: int) -> Counter[Loop]:
        """Only those in which something is computed that has a gradient, so a loop that builds a mask has none."""
        self._turns, before = Counter(), sys.gettrace()
        x = layer.random_inputs(2, length).requires_grad_()
        sys.settrace(self._on_call)
        try:
            with torch.enable_grad():
                layer.track(x, training=True)
        finally:
            sys.settrace(before)
        return self._turns

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Callable[..., Any] | None:
        if _module(frame).partition(".")[0] in PLATFORM:
            return None
        if any(_module(caller).startswith(_OWN_RUNS) for caller in _frames(frame)):
            return None
        if (file := frame.f_code.co_filename) not in self._files:
            self._files[file] = _read(file)
        return self._on_line if self._files[file][1] else None

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Callable[..., Any]:
        source, nodes = self._files[file := frame.f_code.co_filename]
        if event == "line" and (node := nodes.get(frame.f_lineno)):
            if node not in self._loops:
                callers = [(each.f_code.co_filename, each.f_lineno) for each in _frames(frame)]
                self._loops[node] = Loop(file, node, source, frame.f_code, callers)
            loop, work = self._loops[node], torch._C._autograd._get_sequence_nr()  # it counts autograd's nodes
            self._turns[loop] += work != self._last_work.get(loop, work)
            self._last_work[loop] = work
        return self._on_line


def _read(file: str) -> tuple[str, dict[int, LoopNode]]:
    """Its source, and each loop under a line that runs at each of its turns."""
    linecache.checkcache(file)
    source = "".join(linecache.getlines(file))
    try:
        nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, LoopNode)]
    except SyntaxError:
        return source, {}
    return source, {getattr(node, "elt", node).lineno: node for node in reversed(nodes)}


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back
