"""Edits to Python source that keep its comments and its layout, and what its statements do with names."""

import ast
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any


class NotRewritten(Exception):
    """Its message goes on from "since"."""


class Edits:
    def __init__(self, source: str) -> None:
        self._source = source.encode()  # the tree counts columns in bytes
        self._starts = [0, *accumulate(map(len, self._source.splitlines(keepends=True)))]
        self._edits: list[tuple[int, int, str]] = []

    def start(self, node: Any) -> int:
        return self._starts[node.lineno - 1] + node.col_offset

    def end(self, node: Any) -> int:
        return self._starts[node.end_lineno - 1] + node.end_col_offset

    def line_start(self, node: Any) -> int:
        return self._starts[node.lineno - 1]

    def line_end(self, node: Any) -> int:
        """After its line break."""
        return self._starts[node.end_lineno]

    def indent(self, node: ast.stmt) -> str:
        if (before := self._source[self.line_start(node) : self.start(node)].decode()).strip():
            raise NotRewritten(f"line {node.lineno} holds several statements")
        return before

    def put(self, start: int, end: int, text: str) -> None:
        self._edits.append((start, end, text))

    def replace(self, node: ast.AST, text: str) -> None:
        self.put(self.start(node), self.end(node), text)

    def remove_line(self, node: ast.stmt) -> None:
        """Unless something else stands on it."""
        line = self._source[self.line_start(node) : self.line_end(node)].decode()
        if len(ast.parse(line.strip()).body) == 1:
            self.put(self.line_start(node), self.line_end(node), "")

    def applied(self) -> str:
        pieces, done = [], 0
        for start, end, text in sorted(self._edits, key=lambda edit: edit[:2]):
            pieces += [self._source[done:start].decode(), text]
            done = end
        return "".join([*pieces, self._source[done:].decode()])


def names(nodes: Iterable[ast.AST], kind: type = ast.expr_context) -> list[ast.Name]:
    """Those that are read (`ast.Load`) or assigned (`ast.Store`), or all."""
    found = (each for node in nodes for each in ast.walk(node))
    return [each for each in found if isinstance(each, ast.Name) and isinstance(each.ctx, kind)]


def read_before_assigned(statements: Iterable[ast.stmt], assigned: set[str]) -> Iterator[str]:
    """The names whose values may come from before the statements. `assigned` gains those that they surely assign."""
    for statement in statements:
        if isinstance(statement, ast.If):
            yield from _read([statement.test], assigned)
            branches = set(assigned), set(assigned)
            yield from read_before_assigned(statement.body, branches[0])
            yield from read_before_assigned(statement.orelse, branches[1])
            assigned |= branches[0] & branches[1]
        elif isinstance(statement, ast.For):
            yield from _read([statement.iter], assigned)
            assigned |= {each.id for each in names([statement.target])}
            yield from read_before_assigned(statement.body, assigned)
        else:
            yield from _read([statement], assigned)
            if isinstance(statement, ast.AugAssign):
                yield from (each.id for each in names([statement.target]) if each.id not in assigned)
            assigned |= {each.id for each in names([statement], ast.Store)}


def _read(nodes: list[ast.AST], assigned: set[str]) -> list[str]:
    inner = (each.target for node in nodes for each in ast.walk(node) if isinstance(each, ast.comprehension))
    own = assigned | {each.id for each in names(inner)}
    return [each.id for each in names(nodes, ast.Load) if each.id not in own]


def integer(node: ast.AST | None) -> int | None:
    try:
        value = ast.literal_eval(node) if isinstance(node, ast.expr) else None
    except ValueError:
        return None
    return value if type(value) is int else None


def torch_call(node: ast.AST, *functions: str) -> tuple[ast.expr, list[ast.expr]] | None:
    """The subject and the other arguments of `x.function(...)` or `torch.function(x, ...)`."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in functions):
        return None
    arguments = [*node.args, *(each.value for each in node.keywords)]
    if ast.unparse(node.func.value) != "torch":
        return node.func.value, arguments
    return (arguments[0], arguments[1:]) if arguments else None


def with_suffix(node: ast.expr, suffix: str) -> str:
    is_plain = not suffix or isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript)
    return (ast.unparse(node) if is_plain else f"({ast.unparse(node)})") + suffix
