"""The manual's page on other packages, as far as they are installed."""

import re
import shlex
from pathlib import Path

import pytest
from support import SHORT_ADDING, cli_json, flags

import seqarena
from seqarena.plugins import source_hash

PAGE = (Path(__file__).parents[3] / "docs/reference/layer-contract.md").read_text()
GLUE = {re.match(r"from (\w+)", code)[1]: code for code in re.findall(r"```python\n(.+?)```", PAGE, re.DOTALL)}
COMMANDS = {words[3]: words[4:] for words in map(shlex.split, re.findall(r"^seqarena run .+", PAGE, re.MULTILINE))}
SMALL = SHORT_ADDING | {"model.width": 8, "model.blocks": 1}
MAMBA2 = "transformers.models.mamba2.modeling_mamba2:Mamba2Mixer"

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("model", COMMANDS)
def test_a_class_runs_by_name(model, here):
    pytest.importorskip(model.partition(":")[0])
    assert cli_json("run", "adding", model, *COMMANDS[model], "--steps", 2, *flags(SMALL))["status"] == "done"


@pytest.mark.parametrize("package", GLUE)
def test_a_package_runs_with_at_most_five_lines(package, here):
    pytest.importorskip(package)
    assert sum(map(bool, GLUE[package].splitlines())) <= 5
    Path("layer.py").write_text(GLUE[package])
    assert seqarena.run("adding", "layer.py:build", preset="quick", steps=2, set=SMALL)["status"] == "done"


def test_the_lines_that_the_error_prints_run(here):
    pytest.importorskip("mambapy")
    with pytest.raises(seqarena.InputError, match="takes a config object") as refusal:
        seqarena.run("adding", "mambapy.mamba:MambaBlock", preset="quick")
    Path("layer.py").write_text(str(refusal.value).partition("\n\n")[2])
    assert seqarena.run("adding", "layer.py:build", preset="quick", steps=2, set=SMALL)["status"] == "done"


def test_a_class_in_a_large_package_is_opened_without_reading_the_package(monkeypatch):
    pytest.importorskip("transformers")
    read, parse = set(), source_hash._parsed
    monkeypatch.setattr(source_hash, "_parsed", lambda content: read.add(content) or parse(content))
    assert "model.layer_idx" in seqarena.info(MAMBA2)["fields"]
    with pytest.raises(
        seqarena.InputError, match=r"Mamba2Mixer\(Mamba2Config\(hidden_size=width\), layer_idx=layer_idx"
    ):
        seqarena.check(MAMBA2)
    assert len(read) == 1
