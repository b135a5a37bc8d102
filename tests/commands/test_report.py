import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from scipy import stats
from support import SHORT_ADDING, SHORT_ALGORITHM, cli, record_of

import seqarena
from seqarena.metrics.ratios import ACCURACY, MSE, NLL
from seqarena.reporting.averages import averages
from seqarena.reporting.page import write_page
from seqarena.reporting.summary import summarise, with_one_label_each
from seqarena.reporting.wording import word
from seqarena.runs.outcome import number
from seqarena.study.statistics import estimate
from seqarena.training.evaluation import is_at_chance


def run(model="gru", fields=None, **options):
    return seqarena.run("adding", model, **{"steps": 2, "params": "2k", "set": SHORT_ADDING | (fields or {})} | options)


def tables(folder="runs"):
    return [word(table) for table in summarise(with_one_label_each([*map(record_of, seqarena.report(folder)["runs"])]))]


def test_the_interval_is_students():
    values = [0.3, 1.1, 0.7, 2.0]
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert (estimate(values).mean, estimate(values).half_width) == pytest.approx(((low + high) / 2, (high - low) / 2))
    assert estimate([1.0]).half_width is None


def test_a_lucky_seed_and_a_diverged_one_stay_visible(here):
    real = record_of(run())

    def seeded(seed, value):
        result = real.result.model_copy(
            update={"metrics": {"mse": value}, "at_chance": is_at_chance(ACCURACY, value / 100, 0.5)}
        )
        return real.updated(spec=real.spec.model_copy(update={"seed": seed}), results={"test": result})

    records = [seeded(seed, value) for seed, value in enumerate([50, 50, 50, 75, 75])]
    assert word(summarise(records)[0]).rows[0][2:4] == ["60.00 ± 17.0", "2 of 5"]
    diverged = seeded(5, 0).updated(status="diverged", results={})
    assert word(summarise([*records, diverged])[0]).rows[0][2:4] == ["60.00 ± 17.0", "2 of 6, 1 diverged"]


def test_the_tcn_papers_failed_baselines_are_at_chance():
    assert is_at_chance(MSE, 0.164, 1 / 6)
    assert is_at_chance(NLL, 0.0197, 0.02039)
    assert not is_at_chance(NLL, 8.91, 11.09)
    assert not is_at_chance(ACCURACY, 0.215, 0.1135)


def test_other_protocols_get_other_tables_and_other_settings_other_rows(here):
    for options in ({}, {"seed": 1}, {"fields": {"train.lr": 0.5}}, {"fields": {"task.length": 9}}, {"limit": 5}):
        run(**options)
    shutil.copytree("runs/adding", "runs/copy")
    found = {(table.title.count("length=9"), "PARTIAL" in table.subtitle): table for table in tables()}
    assert len(found) == 3
    assert sorted((row[0], row[3][-4:]) for row in found[0, False].rows) == [
        ("gru (train.lr=0.002)", "of 2"),
        ("gru (train.lr=0.5)", "of 1"),
    ]


def test_unequal_sizes_budgets_and_contexts_are_flagged(here, tiny_data):
    fields = {"model.width": 6, "models.b.width": 40, "models.b.task.window": 9, "models.b.train.batch_size": 3}
    seqarena.compare("ptb-word", "a=tcn,b=tcn", preset="quick", seeds=1, steps=1, set=fields, data_dir=tiny_data)
    (table,) = tables()
    for text in (
        "Sizes are not equal",
        "Budgets are not equal",
        "Contexts differ",
        "window 9, stride 6",
        "marked subset",
    ):
        assert any(text in note for note in table.notes)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_is_self_contained_and_names_stay_text(here, capsys):
    names = ['<b>a_1 & "x"%', r"_$\frac$[red]"]
    document = seqarena.compare(
        "adding", dict.fromkeys(names, "gru"), params="2k", steps=2, seeds=2, set=SHORT_ADDING, show=True
    )
    page, terminal = Page(document["report"]), capsys.readouterr().out
    assert page.tags.count("svg") == 2
    assert not {"b", "script", "link"} & set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    for name in names:
        assert page.texts.count(name) >= 3  # the table and both legends
        assert name in terminal
    assert re.search(r"baseline +0\.\d+", terminal)


@pytest.mark.parametrize(
    ("content", "message"), [("{", "damaged"), (json.dumps({"format_version": 99}), "newer seqarena")]
)
def test_an_unreadable_record_is_named_and_left_out(here, content, message):
    run()
    (Path(run(seed=1)["path"]) / "record.json").write_text(content)
    result = cli("report", "--json")
    assert (result.exit_code, len(json.loads(result.stdout)["runs"])) == (0, 1)
    assert message in result.stderr
    with pytest.raises(seqarena.InputError, match=message):
        run(seed=1)


def test_evaluations_pool_over_seeds_and_never_count_a_seed_twice(here):
    for seed in (0, 1):
        path = run(seed=seed)["path"]
        for fields in ({}, {"task.length": 16}, {"task.length": 16, "train.batch_size": 1}):
            seqarena.eval(path, set=fields)
    seqarena.compare("adding", "renamed=gru", seeds=3, steps=2, params="2k", set=SHORT_ADDING)
    rows = {"length=16" in table.title: [(row[0], row[3][-4:]) for row in table.rows] for table in tables()}
    assert rows == {False: [("renamed", "of 3")], True: [("gru", "of 2")]}


def test_an_evaluation_says_how_its_weights_were_trained(here, tiny_data):
    sums = seqarena.run("binary-add", "tcn", steps=1, set=SHORT_ALGORITHM)
    record = record_of(seqarena.eval(sums["path"], "binary-mul", set={"task.length": 12, "task.test_lengths": [12]}))
    assert record.scoring.training_range == {"bits": 6}
    notes = " ".join(word(summarise([record])[0]).notes)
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


def test_the_lra_average_needs_all_six_tasks_on_one_seed(here):
    real, names = record_of(run()), seqarena.info("lra")["suite"]["tasks"]

    def scored(label, seed, task, value):
        spec = real.spec.model_copy(update={"seed": seed, "task": real.spec.task.model_copy(update={"name": task})})
        return real.updated(
            label=label, spec=spec, results={"test": real.result.model_copy(update={"metrics": {"mse": value}})}
        )

    whole = [scored("a", 0, task, index / 10) for index, task in enumerate(names)]
    others = [scored(label, 1, task, 0.9) for label in "ab" for task in names[:5]]
    (average,) = averages(summarise(whole + others))
    assert average.grid.rows == [["a", "0.2500", "1 of 2"]]
    assert "b has no average" in average.notes[0]
    assert "Not comparable with published" in average.notes[1]
    (lacking,) = averages(summarise(others))
    assert (lacking.grid.rows, lacking.notes) == ([], ["No lra average: it needs lra-pathx too."])
    write_page(Path("page.html"), whole)
    assert "0.2500" in Path("page.html").read_text()
