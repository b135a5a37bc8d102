"""What `check` found."""

from collections.abc import Iterator, Mapping
from typing import Any

from seqarena.reporting.blocks import Block, Paragraph, TextTable

_WORDS = {True: "passed", False: "FAILED", None: "-"}


def check_blocks(document: Mapping[str, Any]) -> Iterator[Block]:
    checks = document["checks"].items()
    rows = [[key, _WORDS[each["passed"]], f"It {each['detail']}. {each['cause']}".rstrip()] for key, each in checks]
    failed = {key: index for index, (key, each) in enumerate(checks) if each["passed"] is False}
    yield TextTable.of_words(["check", "result", "finding"], rows, bold=frozenset((at, 1) for at in failed.values()))
    verdict = f"failed: {', '.join(failed)}" if failed else "passed every check that applies"
    yield Paragraph(f"{document['model']} {verdict}.", "lead")
