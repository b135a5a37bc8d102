"""The manual says what the product does."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli

import seqarena
import seqarena.nn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.slow
def test_the_tutorial_reaches_a_verdict_in_a_quick_form(here):
    shutil.copytree(ROOT / "examples", here / "examples")
    shorter = {"run": "--steps 10", "compare": "--steps 4 --seeds 2", "check": "", "report": ""}
    shorter["arena"] = "--tasks word-problem --dry-run"
    blocks = re.findall(r"```sh\n(.+?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    commands = [line.removeprefix("seqarena ") for block in blocks for line in block.splitlines()]
    printed = []
    for command in commands:
        result = cli(*shlex.split(f"{command.replace('--workers 2', '')} {shorter[command.split()[0]]}"))
        assert result.exit_code == 0, result.stderr
        printed.append(" ".join(result.stdout.split()))
    assert "63 positions" in printed[0]
    assert "54 runs of baselines ship" in printed[1]
    assert "Verdict" in printed[4]
    assert "mine" in (here / "runs/report-files/report.tex").read_text()

    layer = here / "examples/gated_convolution.py"
    layer.write_text(layer.read_text().replace("(taps - 1, 0)", "(taps - 2, 1)"))
    result = cli(*shlex.split(commands[0]))
    assert (result.exit_code, "sees the future" in result.stdout) == (1, True)


def test_the_generated_parts_are_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    regenerated = runpy.run_path(str(ROOT / "tools/generate.py"))["regenerated"]
    stale = [page.name for page in PAGES if regenerated(page) != page.read_text()]
    assert not stale, "run: python tools/generate.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.slow
def test_the_site_builds_with_a_reference_of_every_public_name(tmp_path):
    pytest.importorskip("mkdocs")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, check=True)
    reference = (tmp_path / "reference.html").read_text()
    for name in {*seqarena.__all__, "eval", "list", *seqarena.nn.__all__} - {"__version__"}:
        assert f">{name}</h3>" in reference
    assert "<code>seeds</code>" in reference
    assert "Annotated" not in reference
    assert 'href="tutorial.html"' in (tmp_path / "index.html").read_text()
