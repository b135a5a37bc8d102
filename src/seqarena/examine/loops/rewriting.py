"""Turns a `for` loop over time into a step and a call of `scan`, in the user's own words.

It goes by the look of the source alone. So its result is a proposal, until it has been run against the loop.
"""

import ast
from itertools import count

from seqarena.examine.loops.source import (
    Edits,
    NotRewritten,
    integer,
    names,
    read_before_assigned,
    torch_call,
    with_suffix,
)

_EXITS = (ast.Break, ast.Continue, ast.Return, ast.Yield, ast.YieldFrom)


def rewritten(source: str, line: int) -> str:
    """The whole file, with the loop that starts on this line replaced."""
    tree = ast.parse(source)
    loop = next((node for node in ast.walk(tree) if isinstance(node, ast.For) and node.lineno == line), None)
    homes = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and loop in [*ast.walk(node)]]
    if loop is None or not homes:
        raise NotRewritten("it is no `for` statement")
    if loop.orelse or any(isinstance(node, _EXITS) for node in ast.walk(loop)):
        raise NotRewritten("it can leave a turn early")
    return _Rewrite(source, homes[-1], loop).result()


class _Rewrite:
    def __init__(self, source: str, function: ast.FunctionDef, loop: ast.For) -> None:
        self.function, self.loop, self.edits = function, loop, Edits(source)
        self.taken = {each.id for each in names([function])} | {each.arg for each in function.args.args}
        self.assigned = {each.id for each in names([loop], ast.Store)}
        in_order = sorted(names([function]), key=self.edits.start)
        self.later = [each for each in in_order if self.edits.start(each) >= self.edits.end(loop)]
        self.index: str | None = None
        self.inputs: dict[str, str] = {}
        """Each argument of the step, with the sequence that it comes from."""
        self.outputs: list[tuple[ast.stmt, ast.expr, str]] = []
        """Each statement that keeps an output, with the value and the name under which it is collected."""
        self.afterwards: list[str] = []

    def result(self) -> str:
        loop, edits = self.loop, self.edits
        outer, inner = edits.indent(loop), edits.indent(loop.body[0])
        self._read_header(loop.target, loop.iter)
        others = [part for statement in loop.body for part in self._take_output(statement)]
        for part in others:
            self._read_inputs(part)
        if not (self.outputs and self.inputs):
            raise NotRewritten("it neither appends an output to a list nor writes one at the index, or reads no input")
        if used := {each.id for each in names(others)} & {name for _, _, name in self.outputs}:
            raise NotRewritten(f"it reads its earlier outputs in `{used.pop()}`")
        carried = self._state()
        step, state = self._fresh("step"), carried[0] if len(carried) == 1 else f"({', '.join(carried)})"
        argument = state if len(carried) == 1 else self._fresh("state")
        scan = self._fresh("scan")
        header = f"from seqarena.nn import scan{f' as {scan}' * (scan != 'scan')}\n\n"
        header += f"{outer}def {step}({', '.join([argument, *self.inputs])}):\n"
        header += f"{inner}{', '.join(carried)} = {argument}\n" * (len(carried) > 1)
        edits.put(edits.start(loop), edits.line_end(loop.iter), header)
        collected = [name for _, _, name in self.outputs]
        call = f"{_grouped(collected)}, {state} = {scan}({', '.join([step, state, *self.inputs.values()])})"
        ending = self._return(inner, state) + "".join(f"\n{outer}{line}" for line in [call, *self.afterwards])
        edits.put(edits.line_end(loop), edits.line_end(loop), ending + "\n")
        return edits.applied()

    def _fresh(self, wanted: str) -> str:
        name = next(each for at in count(1) if (each := f"{wanted}{at if at > 1 else ''}") not in self.taken)
        self.taken.add(name)
        return name

    def _read_header(self, target: ast.expr, over: ast.expr) -> None:
        match target, over:
            case ast.Name(index), ast.Call(ast.Name("range"), [_] | [ast.Constant(0), _]):
                self.index = index
            case ast.Tuple([ast.Name(index), item]), ast.Call(ast.Name("enumerate"), [sequence], []):
                self.index = index
                self._read_header(item, sequence)
            case ast.Tuple(items), ast.Call(ast.Name("zip"), sequences) if len(items) == len(sequences):
                for item, sequence in zip(items, sequences, strict=True):
                    self._read_header(item, sequence)
            case ast.Name(name), _ if not (isinstance(over, ast.Call) and isinstance(over.func, ast.Name)):
                self.inputs[name] = _along_time(over)
            case _:
                raise NotRewritten(f"it runs over `{ast.unparse(over)}`")

    def _take_output(self, statement: ast.stmt) -> list[ast.AST]:
        """Notes the statement if it keeps an output. What is left of it to look through."""
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [value])) | ast.AugAssign(
                ast.Name(name), ast.Add(), ast.List([value])
            ):
                self._use_as_tensor(name)
            case ast.Assign([ast.Subscript(ast.Name(name)) as place], value) if found := self._at_index(place):
                axis, rest = found
                if any(ast.unparse(each) not in (":", "...") for each in rest):
                    raise NotRewritten(f"line {statement.lineno} writes only a part of an output")
                self._forget_start(name)
                self.afterwards += [f"{name} = {name}.movedim(1, {axis})"] * (axis != 1)
            case _:
                return [statement]
        self.outputs.append((statement, value, name))
        self.assigned.discard(name)
        return [value]

    def _use_as_tensor(self, name: str) -> None:
        """What was a list of outputs is now stacked already."""
        uses = [each for each in self.later if each.id == name and isinstance(each.ctx, ast.Load)]
        rebound = {each.lineno for each in self.later if each.id == name and each not in uses}
        self._forget_start(name)
        for node in ast.walk(self.function):
            if (call := torch_call(node, "stack", "cat")) and uses and call[0] is uses[0]:
                axis, is_stack = integer(call[1][0]) if call[1] else 0, torch_call(node, "stack")
                is_only_use = len(uses) == 1 or uses[0].lineno in rebound
                if is_only_use and (axis == 1 or (is_stack and axis is not None)):
                    moved = f".movedim(1, {axis})" * (axis != 1) if is_stack else ".flatten(1, 2)"
                    self.edits.replace(node, name + moved)
                    return
        self.afterwards.append(f"{name} = list({name}.unbind(1))")

    def _forget_start(self, name: str) -> None:
        """Drops the line that makes the empty list or tensor, if nothing else before the loop refers to it."""
        earlier = [each for each in names([self.function]) if each.id == name and each.lineno < self.loop.lineno]
        for node in ast.walk(self.function):
            if isinstance(node, ast.Assign) and len(earlier) == 1 and node.targets == earlier:
                self.edits.remove_line(node)

    def _at_index(self, node: ast.Subscript) -> tuple[int, list[ast.expr]] | None:
        """For `x[:, t, ...]`: the axis of time, and the index that then does the same to one position of x."""
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        texts, t = [ast.unparse(each) for each in parts], self.index
        at = next((at for at, text in enumerate(texts) if text in (t, f"{t}:{t} + 1")), None)
        if at is None or any(each.id in self.assigned for each in names([node.value])):
            return None
        if any(each.id == t for each in names(parts[at + 1 :])):
            return None
        rest = [*parts[:at], *[ast.Constant(None)] * (texts[at] != t), *parts[at + 1 :]]
        if set(texts[:at]) <= {":"}:
            return at, rest
        if texts[:at] == ["..."]:
            return -1 - sum(text != "None" for text in texts[at + 1 :]), rest
        return None

    def _read_inputs(self, node: ast.AST) -> None:
        if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            raise NotRewritten(f"line {node.lineno} writes into `{ast.unparse(node.value)}`")
        if isinstance(node, ast.Subscript) and (found := self._at_index(node)):
            axis, rest = found
            sequence = with_suffix(node.value, _to_second(axis))
            if sequence not in self.inputs.values():
                stem = getattr(node.value, "id", getattr(node.value, "attr", "x"))
                self.inputs[self._fresh(f"{stem}_{self.index}")] = sequence
            name, texts = next(k for k, v in self.inputs.items() if v == sequence), list(map(ast.unparse, rest))
            self.edits.replace(node, name if set(texts) <= {":", "..."} else f"{name}[{', '.join(texts)}]")
        elif isinstance(node, ast.Name) and node.id == self.index:
            raise NotRewritten(f"line {node.lineno} uses `{node.id}` other than to pick one position of a sequence")
        else:
            for child in ast.iter_child_nodes(node):
                self._read_inputs(child)

    def _state(self) -> list[str]:
        own = {each.id for each in names([self.loop.target])}
        carried = [name for name in dict.fromkeys(read_before_assigned(self.loop.body, own)) if name in self.assigned]
        if not carried:
            raise NotRewritten("it carries no variable from one position to the next")
        first_uses = {each.id: each for each in reversed(self.later)}
        for name, use in first_uses.items():
            if name in self.assigned and name not in carried and isinstance(use.ctx, ast.Load):
                raise NotRewritten(f"line {use.lineno} reads `{name}` as the last turn left it")
        return carried

    def _return(self, indent: str, state: str) -> str:
        """Turns the statements that kept the outputs into the step's `return`."""
        edits, values = self.edits, []
        for statement, value, name in self.outputs:
            is_last = len(self.outputs) == 1 and statement is self.loop.body[-1]
            opening, closing = "()" if value.lineno != value.end_lineno else ("", "")
            values.append("" if is_last else self._fresh(f"{name}_t"))
            edits.put(
                edits.start(statement), edits.start(value), ("return " if is_last else f"{values[-1]} = ") + opening
            )
            edits.put(edits.end(value), edits.end(statement), closing + f", {state}" * is_last)
        return f"{indent}return {_grouped(values)}, {state}\n" if values[0] else ""


def _grouped(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def _to_second(axis: int) -> str:
    return "" if axis == 1 else ".transpose(0, 1)" if axis == 0 else f".movedim({axis}, 1)"


def _along_time(over: ast.expr) -> str:
    """The sequence, with time on its second axis, whose positions are the items of `over`."""
    if (call := torch_call(over, "unbind")) and (axis := integer(call[1][0]) if call[1] else 0) is not None:
        return with_suffix(call[0], _to_second(axis))
    if (call := torch_call(over, "split")) and [*map(integer, call[1])] == [1, 1]:
        return with_suffix(call[0], "[:, :, None]")
    if (call := torch_call(over, "transpose")) and {*map(integer, call[1])} == {0, 1}:
        return with_suffix(call[0], "")
    return with_suffix(over, _to_second(0))
