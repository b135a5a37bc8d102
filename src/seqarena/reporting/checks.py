"""What `check` found."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from seqarena.reporting.blocks import Block, Commands, Paragraph, TextTable

_WORDS = {True: "passed", False: "FAILED", None: "-"}
_PATTERN = """\
from seqarena.nn import scan

def step(h, a_t, x_t):  # the body of the loop: the state, then one position of each input
    h = a_t * h + x_t
    return h.tanh(), h  # this position's output, and the next state: a tensor or a tuple, batch first

y, h = scan(step, h, a, x)  # a, x and y are (batch, length, ...)"""


def check_blocks(document: Mapping[str, Any]) -> Iterator[Block]:
    checks = document["checks"].items()
    rows = [[key, _word(each), f"It {each['detail']}. {each['cause']}".rstrip()] for key, each in checks]
    failed = {key: index for index, (key, each) in enumerate(checks) if each["passed"] is False}
    yield TextTable.of_words(["check", "result", "finding"], rows, bold=frozenset((at, 1) for at in failed.values()))
    for loop in document["checks"]["loop_over_time"]["evidence"].get("loops", ()):
        yield from _rewrite_blocks(loop)
    verdict = f"failed: {', '.join(failed)}" if failed else "passed every check that applies"
    yield Paragraph(f"{document['model']} {verdict}.", "lead")


def _word(check: Mapping[str, Any]) -> str:
    return "advice" if "loops" in check["evidence"] else _WORDS[check["passed"]]


def _rewrite_blocks(loop: Mapping[str, Any]) -> Iterator[Block]:
    file = Path(loop["file"]).name
    if rewrite := loop["rewrite"]:
        lines = f"lines {rewrite['first']} to {rewrite['last']} of {file}"
        yield Paragraph(f"In place of {lines}, these gave the same outputs and gradients:", "quiet")
    else:
        lead = f"The loop at {file} line {loop['line']} was not rewritten for you, since {loop['obstacle']}."
        yield Paragraph(f"{lead} Follow this pattern, and check the result --against the loop:", "quiet")
    yield Commands(["\n".join(["", *rewrite["lines"], ""]) if rewrite else f"\n{_PATTERN}\n"], indented=False)
