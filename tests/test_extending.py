"""The manual's new layer and new task work as they are printed, in a copy of the package."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import seqarena

PAGE = Path(__file__).parents[1] / "docs/reference/architecture.md"
SCRIPT = """
import seqarena
from seqarena.nn import RunningMean

result = seqarena.run("maximum", "running-mean", preset="quick", set={"model.bias": False})["results"]["test"]
assert result["metrics"]["mse"] < result["baseline"]["mse"], result
assert seqarena.check("running-mean")["checks"]["causality"]["passed"]
"""


def add_the_examples(root):
    sections = PAGE.read_text(encoding="utf-8").partition("## Adding a layer")[2]
    for prose, code in re.findall(r"(.*?)```\w+\n(.*?)```", sections, re.DOTALL):
        table, name = re.findall(r"(?:`(\w+)` in )?`(src/[\w/.]+)`", prose)[-1]
        path, start = root / name, f"\n{table} = {{\n"
        content = path.read_text(encoding="utf-8").replace(start, f"{start}    {code}") if table else code
        path.write_text(content, encoding="utf-8")


@pytest.mark.slow
def test_the_new_layer_learns_the_new_task(here):
    shutil.copytree(Path(seqarena.__file__).parent, here / "src/seqarena")
    add_the_examples(here)
    environment = os.environ | {"PYTHONPATH": str(here / "src")}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
