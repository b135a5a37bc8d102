import json
import re
import shutil
from pathlib import Path

import pytest
from made_up_runs import runs, store
from support import SHORT_ADDING, SHORT_ALGORITHM, cli, record_of

import seqarena
from seqarena.analysis.fairness.audit import findings
from seqarena.analysis.formatting import subtitle, title
from seqarena.analysis.results_table import summarise, with_one_label_each
from seqarena.metrics.classification import ACCURACY
from seqarena.metrics.language import NLL
from seqarena.metrics.references import is_at_chance
from seqarena.metrics.regression import MSE
from seqarena.reporting.score_table import score_notes, score_table
from seqarena.runs.folder import find_runs
from seqarena.runs.outcome import number


def run(model="gru", fields=None, **options):
    return seqarena.run("adding", model, **{"steps": 2, "params": "2k", "set": SHORT_ADDING | (fields or {})} | options)


def tables(folder="runs"):
    return summarise(with_one_label_each([stored.record for stored in find_runs(Path(folder))]))


def seeds_by_label(table):
    grid = score_table(table, 1)
    return [(row[0], row[grid.header.index("above chance")][-4:]) for row in grid.rows]


def test_the_tcn_papers_failed_baselines_are_at_chance():
    assert is_at_chance(MSE, 0.164, 1 / 6)
    assert is_at_chance(NLL, 0.0197, 0.02039)
    assert not is_at_chance(NLL, 8.91, 11.09)
    assert not is_at_chance(ACCURACY, 0.215, 0.1135)


def test_other_protocols_get_other_tables_and_other_settings_other_rows(here):
    for options in ({}, {"seed": 1}, {"fields": {"train.lr": 0.5}}, {"fields": {"task.length": 9}}, {"limit": 5}):
        run(**options)
    shutil.copytree("runs/adding", "runs/copy")
    found = {(title(table).count("length=9"), "PARTIAL" in subtitle(table)): table for table in tables()}
    assert len(found) == 3
    assert sorted(seeds_by_label(found[0, False])) == [
        ("gru (train.lr=0.015)", "of 2"),
        ("gru (train.lr=0.5)", "of 1"),
    ]


@pytest.mark.slow
def test_unequal_sizes_budgets_and_contexts_are_flagged(here, tiny_data):
    fields = {"model.width": 6, "models.b.width": 40, "models.b.task.window": 9, "models.b.train.batch_size": 3}
    seqarena.compare("ptb-word", "a=tcn,b=tcn", preset="quick", seeds=1, steps=1, set=fields, data_dir=tiny_data)
    (table,) = tables()
    unfair = {finding.topic: finding.text for finding in findings(table.rows) if not finding.fair}
    assert unfair.keys() >= {"size", "budget", "context"}
    assert "window 9, stride 6" in unfair["context"]
    assert any("subset" in note for note in score_notes(table))


def test_a_comparison_shows_its_verdict_and_writes_only_the_page(here, capsys):
    names = ['<b>a_1 & "x"%', r"_$\frac$[red]"]
    document = seqarena.compare(
        "adding", dict.fromkeys(names, "gru"), params="2k", steps=2, seeds=2, set=SHORT_ADDING, show=True
    )
    terminal = capsys.readouterr().out
    assert Path(document["report"]).read_text().count("<svg") == 3
    assert not Path("runs/report-files").exists()
    assert f"{names[0]} against {names[1]}" in terminal
    assert re.search(r"baseline +0\.\d+", terminal)


@pytest.mark.parametrize(
    ("content", "message"), [("{", "damaged"), (json.dumps({"format_version": 99}), "newer seqarena")]
)
def test_an_unreadable_record_is_named_and_left_out(here, content, message):
    run()
    (Path(run(seed=1)["path"]) / "record.json").write_text(content)
    result = cli("report", "--formats", "html", "--json")
    assert (result.exit_code, len(json.loads(result.stdout)["runs"])) == (0, 1)
    assert message in result.stderr
    with pytest.raises(seqarena.InputError, match=message):
        run(seed=1)


def test_evaluations_pool_over_seeds_and_never_count_a_seed_twice(here):
    # The TCN has no recipe of its own here, so `run` and `compare` train it alike.
    for seed in (0, 1):
        path = run("tcn", seed=seed)["path"]
        for fields in ({}, {"task.length": 16}, {"task.length": 16, "train.batch_size": 1}):
            seqarena.eval(path, set=fields)
    seqarena.compare("adding", "renamed=tcn", seeds=3, steps=2, trials=0, params="2k", set=SHORT_ADDING)
    rows = {"length=16" in title(table): seeds_by_label(table) for table in tables()}
    assert rows == {False: [("renamed", "of 3")], True: [("tcn", "of 2")]}


def test_an_evaluation_says_how_its_weights_were_trained(here, tiny_data):
    sums = seqarena.run("binary-add", "tcn", steps=1, set=SHORT_ALGORITHM)
    record = record_of(seqarena.eval(sums["path"], "binary-mul", set={"task.length": 12, "task.test_lengths": [12]}))
    assert record.scoring.training_range == {"bits": 6}
    notes = " ".join(score_notes(summarise([record])[0]))
    assert "trained on binary-add, length=6" in notes
    assert "(bits=8)" in notes
    chorales = seqarena.run("jsb", "rnn", params="2k", steps=1, data_dir=tiny_data)
    assert seqarena.eval(chorales["path"], data_dir=tiny_data)["data"]["train"]["origin"] == "subset"


def test_a_near_miss_never_looks_perfect():
    assert [number(value) for value in (0.99996, 1 - 1e-9, 1.0, 8.1, 5.8e-5)] == [
        "0.999960",
        "0.999999",
        "1.000",
        "8.100",
        "5.800e-05",
    ]


def test_an_unfinished_copy_never_hides_a_diverged_run(here):
    for folder, status in (("a", "interrupted"), ("b", "diverged")):
        store(runs("gru", [status]), here / folder)
    assert [stored.record.status for stored in find_runs(here)] == ["diverged"]
