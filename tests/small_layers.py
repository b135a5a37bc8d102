"""Layers in files, and the shortest runs of them."""

from pathlib import Path

from support import SHORT_ADDING

import seqarena

FIELDS = SHORT_ADDING | {"model.width": 8}


def layer(forward="return self.linear(x)", top=""):
    return f"""{top}
from torch import nn
class build(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)
    def forward(self, x):
        {forward}
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def run(model="mine.py:build", fields=None, **options):
    return seqarena.run("adding", model, steps=2, set=FIELDS | (fields or {}), **options)


def stored_bytes(document):
    return {path.name: path.read_bytes() for path in Path(document["path"]).iterdir() if path.is_file()}
