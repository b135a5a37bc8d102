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
MADE = ("build/", "runs/", "src/")  # by a command, or by the reader who follows an example


@pytest.mark.slow
def test_the_first_four_pages_reach_a_table_and_a_verdict_in_a_quick_form(here):
    shutil.copytree(ROOT / "examples", here / "examples")
    shorter = {"arena": "--tasks parity --seeds 1", "run": "--steps 10", "compare": "--steps 4 --seeds 2 --trials 0"}
    pages = ("start", "write-a-layer", "read-the-scorecard", "put-it-in-a-paper")
    blocks = re.findall(
        r"```sh\n(.+?)```", "".join((ROOT / f"docs/{page}.md").read_text() for page in pages), re.DOTALL
    )
    commands = [line.removeprefix("seqarena ") for block in blocks for line in block.splitlines()]
    printed = {}
    for command in commands:
        result = cli(*shlex.split(f"{command} {shorter.get(name := command.split()[0], '')}"))
        assert result.exit_code == 0, result.stderr
        printed[name] = result.stdout
    assert "gated-deltanet" in printed["arena"]
    assert "identity" in printed["compare"]
    assert "Ours" in (here / "runs/report-files/tables/results.tex").read_text()

    layer = here / "examples/gated_convolution.py"
    layer.write_text(layer.read_text().replace("(taps - 1, 0)", "(taps - 2, 1)"))
    result = cli("check", f"{layer}:build")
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    source = ROOT / "src/seqarena"
    for name in re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", page.read_text()):
        if any((home / name.partition("/")[0]).is_dir() for home in (ROOT, source)) and not name.startswith(MADE):
            assert (ROOT / name).exists() or (source / name).exists(), name


@pytest.mark.slow
def test_the_site_builds_with_a_reference_of_every_public_name(tmp_path):
    pytest.importorskip("mkdocs")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, check=True)
    reference = (tmp_path / "reference/python.html").read_text()
    for name in {*seqarena.__all__, "eval", "list", *seqarena.nn.__all__} - {"__version__"}:
        assert f">{name}</h3>" in reference
    assert "<code>seeds</code>" in reference
    assert "Annotated" not in reference
    assert 'href="start.html"' in (tmp_path / "index.html").read_text()
