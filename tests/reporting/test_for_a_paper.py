"""Names in maths, the paragraph on the method, and their files."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from made_up_runs import around, figure_on, rate_search, runs, store
from support import SHORT_ADDING

import seqarena
from seqarena.analysis.analysis import analyse
from seqarena.arena.shipped_records import shipped_records
from seqarena.core.built_in import HOUSE
from seqarena.reporting import figures
from seqarena.reporting.blocks import FigureGroup, TextTable
from seqarena.reporting.formats.latex import latex_table
from seqarena.reporting.formats.latex_method import bibtex, latex_method
from seqarena.reporting.formats.writer import write_blocks
from seqarena.reporting.line_chart import LineChart, Series
from seqarena.reporting.method import method_of
from seqarena.reporting.names import name_of
from seqarena.reporting.paper_tables import paper_tables
from seqarena.reporting.references import of_model, of_task, references
from seqarena.runs.setup import Setup
from seqarena.utils import latex_maths

MATHS = r"\Delta^2\text{-Net}"
STACK = {"blocks": 2, "feedforward": 0, "short_conv": 4, "norm": "rms", "prenorm": True}


def study(maths=MATHS):
    return runs("a", around(0.9), setup=Setup(latex={"a": maths})) + runs("$x^2$", around(0.8999, turn=1))


def test_only_a_name_that_was_given_in_maths_is_maths():
    tables = {name.rpartition("-")[2]: latex_table(table) for name, table in paper_tables(analyse(study())).items()}
    assert all(f"\n${MATHS}$ & " in text and "$x^2$" not in text for text in tables.values())
    assert tables["ranking"].count(MATHS) == 2  # also as the other's tie
    legend = figure_on("Validation", study())[1].figure.legends[0].get_texts()[:2]
    assert [(text.get_text(), text.get_parse_math()) for text in legend] == [(f"${MATHS}$", True), ("$x^2$", False)]


@pytest.mark.parametrize(("maths", "models"), [(r"\input{secret}", None), (MATHS, "Ours=a")])
def test_a_tampered_or_replaced_name_is_left_out(maths, models):
    assert maths not in latex_table(paper_tables(analyse(study(maths), models))["results"])


def study_file(here, table):
    fields = "\n".join(f"{name} = {value}" for name, value in SHORT_ADDING.items())
    head = 'tasks = "adding"\nmodels = "mine=gru"\nparams = "2k"\nsteps = 1\nseeds = 1\ntrials = 0\nout = "runs"'
    (here / "study.toml").write_text(f"{head}\n[set]\n{fields}\n[latex]\n{table}\n", encoding="utf-8")
    return "study.toml"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (r"mine = '\input{x}'", r"uses \\input"),
        (r"mine = 'a$ b $c'", r"character \$"),
        (r"mine = '^^5cinput'", "lacks the braces"),
        (r"mine = '\text{a_b}'", "plain text"),
        (r"mine = 'x^{2'", "cannot be drawn"),
        (r"mine = 'x^2^3'", "cannot be drawn"),
        (r'mine = "\beta"', "double quotes"),
        ("mine = 2", "should be text"),
        ("mine = 'x'\nother = 'x'", "another model"),
        ("mien = 'x'", "Did you mean 'mine'"),
    ],
)
def test_unsound_maths_is_refused_before_any_training(here, table, message):
    with pytest.raises(seqarena.InputError, match=message):
        seqarena.compare(study_file(here, table))
    assert not list(here.rglob("record.json"))


def test_a_name_that_is_given_later_reaches_the_report_without_a_new_run(here, monkeypatch):
    monkeypatch.setattr(figures, "MAX_FIGURES", 0)
    for table in ("", f"mine = '{MATHS}'"):
        seqarena.compare(study_file(here, table))
    seqarena.report(formats="tex,csv")
    assert len(list(here.rglob("record.json"))) == 1
    for name, has_maths in (("tables/results.tex", True), ("method.tex", True), ("scores.csv", False)):
        assert (MATHS in Path("runs/report-files", name).read_text(encoding="utf-8")) == has_maths


def recall(share=1.0, **fields):
    tuning = rate_search((3e-3, 0.9, 1.0), (1e-3, 0.8, share), (1e-2, 0.7, 1.0))
    train = {"steps": 1200, "batch_size": 32, "optimizer": "adamw", "weight_decay": 0.1, "schedule": "cosine"}
    fields = {"stack": STACK, "train": train, "setup": Setup(tuning=tuning), "cost": {}} | fields
    return [
        *runs("mamba2", around(0.9, seeds=3), "mqar", **fields),
        *runs("mix", around(0.8, seeds=3, turn=1), "mqar", model="lstm+gla", parameters=10_200, **fields),
        *runs("gru", around(0.7, seeds=3, turn=2), "mqar", model_reference="my/gru.py:gru", **fields),
    ]


def test_the_method_is_read_from_the_records():
    text = method_of(analyse(recall(scoring={"selection": "Validation is longer."}))).text
    expected = (
        "mamba2 (Dao and Gu 2024), mix (Hochreiter and Schmidhuber 1997; Yang et al. 2023) and gru on mqar (Arora et",
        "blocks was 2", "pre-RMSNorm, a depthwise convolution of 4 taps and no MLP", "10,000 to 10,200 parameters",
        "1,200 steps at batch size 32", "AdamW with weight decay 0.1", "whole runs at 3 rates a factor of about 3",
        "Validation is longer.", "mean of 3 seeds", "counts the seeds.", "paired by seed, with the Holm–Shaffer",
    )  # fmt: skip
    assert [words for words in expected if words not in text] == []
    older = method_of(analyse(recall(share=0.25))).text
    assert ("dropped after 25% of a run" in older, "whole runs" in older) == (True, False)


def test_the_method_says_what_differs_between_tasks_and_models():
    records = runs("a", [0.9], "one") + runs("b", [0.8], "one", train={"optimizer": "sgd"})
    records += runs("a", [0.9], "two", parameters=5) + runs("b", [0.8], "two", parameters=5, train={"optimizer": "sgd"})
    text = method_of(analyse(records)).text
    assert "10,000 parameters on one, and 5 parameters on two" in text
    assert "AdamW for a, and SGD for b" in text
    assert "t-test" not in text


def test_the_method_says_how_the_arenas_tasks_differ_from_the_published_ones():
    tasks, labels = ("word-problem", "adding", "enwik8"), ("gated-deltanet-neg", "hybrid", "identity")
    text = method_of(analyse([r for task in tasks for r in shipped_records(task) if r.label in labels])).text
    expected = (
        "gated-deltanet with model.negative_eigenvalues=true", "By hybrid we mean attention+gated-deltanet.",
        "identity, mixes no positions", "On adding, training had a target at every position", "right within 0.08",
        "the group was S3", "bpe:1024, and a window had 256", "a token needs recall if", "first 200,000 tokens",
        "of 9 results, the runs were still improving",
    )  # fmt: skip
    assert [words for words in expected if words not in text] == []


def test_each_layer_and_task_cites_the_paper_that_its_source_names():
    root = Path(seqarena.__file__).parent
    for name, entry in HOUSE.models.items():
        source = (root / (entry.layer.partition(":")[0].replace(".", "/") + ".py")).read_text(encoding="utf-8")
        works = of_model(runs(name, [0.9])[0])
        if named := re.search(r"\((\w+)[^()]* (\d{4})\)", entry.summary):
            assert any(work.short.startswith(named[1]) and work.year == int(named[2]) for work in works), name
        if arxiv := re.search(r"arXiv:([\d.]+\d)", source.partition("\n")[0]):
            assert arxiv[1] in [work.arxiv for work in works], name
    assert [name for name in HOUSE.tasks if not of_task(runs("a", [0.9], name)[0])] == []
    assert not of_task(runs("a", [0.9], "mqar", task_reference="mqar.py:Task")[0])


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("bibtex")), reason="LaTeX is not installed")
def test_a_paper_compiles_with_every_reference_and_all_the_maths_that_is_allowed(here):
    def run(*command):
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
        assert done.returncode == 0, done.stdout[-2000:]
        return done.stdout

    analysis = analyse(recall() + study())
    name = name_of(analysis.tables[1].rows[0])
    chart = LineChart([Series(name, {1: 0.5, 2: 0.6})], [name], "pairs", "accuracy")
    figure = figures.FigureSpec("by", "50% & more", chart).rendered("ladder", with_pdf=True)
    blocks = [FigureGroup([figure]), TextTable("", ["model", "x"], [[name, "0.9 [0.8, 1.0]"]], name="card")]
    written = write_blocks(here, blocks, method := method_of(analysis))
    assert {path.name for path in written} >= {"ladder.svg", "ladder.pdf", "card.tex", "references.bib"}
    cited = {key for keys in re.findall(r"\\cite\{(.*?)\}", latex_method(method)) for key in keys.split(",")}
    assert cited == set(re.findall(r"@\w+\{(.*),", Path("references.bib").read_text(encoding="utf-8")))
    Path("all.bib").write_text(bibtex(references().values()), encoding="utf-8")
    commands = [rf"a\{command}{{B}}" for command in sorted(latex_maths._COMMANDS)]
    assert [each for each in commands if latex_maths.fault_in(each)] == []
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{amsmath,amssymb,array,booktabs,graphicx}\begin{document}\input{method}"
        rf"\input{{tables/card}}\input{{figures/ladder}}${' '.join(commands)}$"
        r"\nocite{*}\bibliographystyle{plain}\bibliography{all}\end{document}"
    )
    typeset = ("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper")
    run(*typeset)
    assert "Warning" not in run("bibtex", "paper")
    run(*typeset)


def test_a_user_s_own_bibliography_is_never_replaced(here):
    (store(runs("a", [0.9], history=[])) / "report-files").mkdir()
    Path("runs/report-files/references.bib").write_text("@misc{mine}")
    with pytest.raises(seqarena.InputError, match=r"references\.bib"):
        seqarena.report(formats="tex")
