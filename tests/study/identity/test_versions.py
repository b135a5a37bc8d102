"""Old and new code never share a row, and a report shows the newest alone."""

import json
from pathlib import Path

import pytest
from small_layers import layer, run, write
from support import SHORT_ADDING, cli
from torch import nn

import seqarena
from seqarena.papers.tcn.networks import tcn

pytestmark = pytest.mark.usefixtures("here")

READS = layer("return self.linear(x) * SCALE", "SCALE = float(open('scale').read())")


def reported(folder="runs", **options):
    """Each row's runs, and what is said of the others."""
    (path,) = seqarena.report(folder, formats="json", **options)["files"]
    report = json.loads(Path(path).read_text())
    rows = {row["model"]: [seed["run"] for seed in row["seeds"]] for table in report["tables"] for row in table["rows"]}
    return rows, report["left_out"]


@pytest.mark.slow
@pytest.mark.parametrize("edit", [{"scale": "3"}, {"mine.py": READS.replace("* SCALE", "* -SCALE")}], ids=str)
def test_the_newest_version_is_the_one_that_was_asked_for_last(edit):
    write(original := {"scale": "1", "mine.py": READS})
    old = [run(seed=seed)["id"] for seed in (0, 1)]
    write(edit)
    new = [run(seed=2)["id"]]
    rows, remark = reported()
    assert (rows, "2 runs of mine.py:build on adding" in remark) == ({"mine.py:build": new}, True)
    assert reported(all_versions=True) == ({"mine.py:build": new, "mine.py:build (older version 1)": old}, None)
    write(original)
    assert run()["id"] == old[0]
    assert reported()[0] == {"mine.py:build": old}


@pytest.mark.slow
def test_the_page_and_the_terminal_say_what_was_left_out_and_other_folders_are_told_apart():
    write({"scale": "1", "mine.py": READS})
    old = run(out="all/a")
    write({"scale": "3"})
    assert run(out="all/b")["id"] == old["id"]
    assert "Older versions were left out" in cli("report", "all", "--formats", "html").stdout
    assert "Older versions were left out" in Path("all/report.html").read_text()
    assert "older version 1" in " ".join(cli("report", "all", "--formats", "html", "--all-versions").stdout.split())


def test_an_edit_of_our_model_supersedes_its_runs_even_at_another_width(monkeypatch):
    def sized():
        return seqarena.run("adding", "tcn", steps=2, params=3000, set=SHORT_ADDING)

    old, build = sized(), tcn.TcnBackbone.__init__

    def with_more_weights(self, *arguments):
        build(self, *arguments)
        self.spare = nn.Linear(40, 40)

    monkeypatch.setattr(tcn.TcnBackbone, "__init__", with_more_weights)
    new = sized()
    assert (new["width"] < old["width"], reported()[0]) == (True, {"tcn": [new["id"]]})


def test_other_sizes_forms_and_nameless_functions_are_no_versions():
    run("gru"), run("gru", {"model.width": 6}), run("gru", form="layers")
    run(lambda width: nn.Linear(width, width)), run(lambda width: nn.Linear(width, width, False))
    rows, remark = reported()
    assert (len(rows), remark) == (5, None)
