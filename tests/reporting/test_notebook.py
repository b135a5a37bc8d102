"""Results display as tables in a notebook, and are still dictionaries."""

import copy
import json
import pickle

import pytest
from made_up_runs import around, at, runs, store

import seqarena
from seqarena.reporting import figures


def shown(result):
    """Its HTML, once it has proved to be what its JSON is."""
    plain = json.loads(json.dumps(result))
    assert isinstance(result, dict)
    assert json.dumps(result) == json.dumps(plain)
    for twin in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result), result | {}):
        assert (type(twin), twin, repr(twin)) == (dict, result, repr(result))
    assert b"seqarena.api" not in pickle.dumps(result)
    page = result._repr_html_()
    assert "<table" in page
    return page


@pytest.mark.parametrize("others", [{}, {"task": "other"}, {"setup": at("params", 5)}])
def test_a_report_shows_its_scores_and_its_verdict_with_names_as_text(here, monkeypatch, others):
    monkeypatch.setattr(figures, "MAX_FIGURES", 0)
    records = [
        record
        for place in ({}, others)
        for record in runs("<i>$a$", around(0.9), **place) + runs("b", around(0.8, turn=1), **place)
    ]
    result = seqarena.report(store(records), formats="html")
    assert list(result) == ["runs", "verdicts", "report", "files"]
    page = shown(result)
    assert "<strong>0.9000 ± 0.0039</strong>" in page
    assert "&lt;i&gt;$a$ is better than b." in page
    assert ("<i>" in page, "mathjax_ignore" in page, "body" in page) == (False, True, False)


def test_scored_predictions_show_their_metrics(here):
    (here / "answers.csv").write_text("target,prediction\n" + "a,a\nb,b\nb,b\na,b\n" * 5)
    assert "<td>accuracy</td><td>0.7500</td>" in shown(seqarena.score("answers.csv", metric="accuracy"))


@pytest.mark.slow
def test_a_run_and_a_check_show_theirs(here):
    run = seqarena.run("adding", "identity", preset="quick", steps=2, limit=8, set={"task.length": 8})
    assert "<td>identity</td>" in shown(run)
    assert ">passed</td>" in shown(seqarena.check("identity", length=8))
