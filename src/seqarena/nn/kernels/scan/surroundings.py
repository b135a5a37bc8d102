"""The Python objects that a step can reach.

A kernel repeats one recorded step, which is right only if that step changed none of them: no counter, list, iterator or
random generator. They also tell a tensor that the step closes over from one that it made where no record sees.
"""

import gc
import operator
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

_MOST_OBJECTS, _MOST_ITEMS = 50_000, 2_000
_CONTAINERS = (dict, list, tuple, set, deque)
_HOLDERS = (nn.Module, partial, MethodType, CellType, staticmethod, classmethod, property)
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "torch", "seqarena", "einops", "numba", "pydantic"} - {"__main__"}
# Those behind the modules' own functions.
_GENERATORS: dict[str, Any] = {"random": random._inst} | dict.fromkeys(
    ("numpy", "numpy.random"), np.random.mtrand._rand
)


def _twister_state(generator: np.random.RandomState) -> object:
    _, key, *place = generator.get_state()
    return np.asarray(key).tobytes(), place


# What `gc` cannot see into is watched by a value that changes with it.
_MARKS: dict[type, Callable[[Any], object]] = {
    random.Random: random.Random.getstate,
    np.random.Generator: lambda generator: repr(generator.bit_generator.state),
    np.random.RandomState: _twister_state,
    np.ndarray: lambda array: array.flat[:_MOST_ITEMS].tobytes(),
    bytearray: bytes,
    Iterator: lambda iterator: (operator.length_hint(iterator), repr(iterator)),
}


class Surroundings:
    def __init__(self, *roots: object) -> None:
        self.tensors: set[int] = set()
        self._holders: list[Any] = []
        self._names: list[tuple[dict[str, Any], tuple[str, ...]]] = []
        self._marked: list[tuple[Callable[[Any], object], Any]] = []
        self._seen: dict[int, Any] = {}
        level = list(roots)
        while level and len(self._seen) < _MOST_OBJECTS:
            level = self._enter(level)
        self._before = self._look()

    def have_changed(self) -> bool:
        (held, marks), (held_before, marks_before) = self._look(), self._before
        return marks != marks_before or len(held) != len(held_before) or any(map(operator.is_not, held, held_before))

    def _look(self) -> tuple[list[Any], list[object]]:
        held = gc.get_referents(*self._holders)
        for namespace, names in self._names:
            held += map(namespace.get, names)
        return held, [mark(each) for mark, each in self._marked]

    def _enter(self, level: list[Any]) -> list[Any]:
        """Take these in, and return what they refer to."""
        holders, further, seen = [], list[Any](), self._seen
        for each in level:
            if (kind := _kind(type(each))) is None or id(each) in seen:  # type: ignore[arg-type]
                continue
            seen[id(each)] = each
            if kind == "container" and len(each) > _MOST_ITEMS:
                self._marked.append((_identities, each))
            elif kind in ("container", "holder") or (kind == "class" and _is_the_users(each.__module__)):
                holders.append(each)
            elif kind == "tensor":
                self.tensors.add(id(each))
            elif kind == "function":
                further += self._inside(each)
            elif kind == "method":
                further.append(each.__self__)
            elif kind == "module":
                further.append(_GENERATORS.get(each.__name__))
            elif not isinstance(kind, str):
                self._marked.append((kind, each))
                if isinstance(each, Iterator):
                    holders.append(each)
        self._holders += holders
        return further + gc.get_referents(*holders)

    def _inside(self, function: FunctionType) -> list[Any]:
        """Of its globals, and of the user's modules, only the names that its code has."""
        found: list[Any] = [function.__closure__, function.__defaults__, function.__kwdefaults__, function.__dict__]
        if _is_the_users(function.__globals__.get("__name__")):
            names = _names_in(function.__code__)
            found += map(function.__globals__.get, names)
            self._names.append((function.__globals__, names))
            found += (sys.modules[name] for name in _GENERATORS.keys() & names)  # it may import them itself
            near = [*found, *gc.get_referents(*function.__closure__ or ())]
            for module in [each for each in near if type(each) is ModuleType and _is_the_users(each.__name__)]:
                found += map(vars(module).get, names)
                self._names.append((vars(module), names))
        return found


def _identities(container: Any) -> object:
    return len(container) if len(container) > _MOST_OBJECTS else list(map(id, gc.get_referents(container)))


def _is_the_users(module: object) -> bool:
    return str(module).partition(".")[0] not in _LIBRARIES


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each))
    return tuple({*code.co_names, *inner})


@cache
def _kind(kind: type) -> str | Callable[[Any], object] | None:
    named = {
        "tensor": Tensor, "container": _CONTAINERS, "holder": _HOLDERS, "function": FunctionType, "class": type,
        "method": (BuiltinMethodType, MethodWrapperType), "module": ModuleType,
    }  # fmt: skip
    for name, bases in named.items():
        if issubclass(kind, bases):  # type: ignore[arg-type]
            return name
    marks = [mark for base, mark in _MARKS.items() if issubclass(kind, base)]
    if marks:
        return marks[0]
    package = kind.__module__.partition(".")[0]
    is_standard = (
        package in sys.stdlib_module_names and package != "logging" and kind.__dictoffset__
    )  # a Namespace, say
    return "holder" if is_standard or _is_the_users(package) else None
