"""Standard output under `--json`."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import TypeVar

from seqarena.utils import torchrun

T = TypeVar("T")


def answer(call: Callable[[], T], as_json: bool) -> T:
    """Make the call. Under `--json`, print its result and nothing else, whatever a plug-in prints."""
    if not as_json:
        return call()
    with redirect_stdout(sys.stderr):
        document = call()
    if not torchrun.rank():
        print(json.dumps(document, indent=2))
    return document
