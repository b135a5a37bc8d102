"""A record never makes seqarena import code that the user has not run or named."""

import json
import re
import shlex
from pathlib import Path

import pytest
from small_layers import FIELDS, layer, run, write
from support import cli

import seqarena

pytestmark = pytest.mark.usefixtures("here")

TELLS = "open('imported', 'w').close()\n"
TASK = TELLS + "def examples(split, count=12):\n    return [([i % 3, 1, 2], i % 3) for i in range(count)]\n"


@pytest.fixture
def as_another_user(monkeypatch, tmp_path_factory):
    def switch():
        monkeypatch.setenv("SEQARENA_CACHE", str(tmp_path_factory.mktemp("cache")))
        Path("imported").unlink(missing_ok=True)

    return switch


def change(document, **fields):
    path = Path(document["path"], "record.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def advised(*arguments):
    result = cli(*arguments)
    assert (result.exit_code, Path("imported").exists()) == (2, False)
    return shlex.split(re.search(r"add: (.+) \(", " ".join(result.stderr.split()))[1])


@pytest.mark.parametrize("model", ["tcn", "gru+tcn"])
def test_a_record_that_names_a_built_in_imports_nothing(model, here):
    write({"beside.py": layer(top=TELLS)})
    seqarena.info("beside.py:build")  # not even a file that is trusted
    Path("imported").unlink()
    trained = run(model)
    change(trained, model_reference=f"{here}/beside.py:build", task_reference=f"{here}/beside.py:build")
    assert seqarena.eval(trained["path"])["results"]["test"] == trained["results"]["test"]
    assert not Path("imported").exists()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["it's mine.py:build", "gru+it's mine.py:build", "received.inner:build"])
def test_a_received_layer_is_imported_only_once_it_is_named(model, as_another_user):
    write({"it's mine.py": layer(top=TELLS), "received/__init__.py": TELLS, "received/inner.py": layer()})
    trained = run(model)
    as_another_user()
    argument = advised("eval", trained["path"])
    assert advised("predict", trained["path"], "--input", "0.5 1") == argument
    assert advised("run", "adding", trained["path"]) == argument
    assert (argument[0], cli("eval", trained["path"], *argument).exit_code) == ("--model", 0)
    assert seqarena.eval(trained["path"])["results"]["test"] == trained["results"]["test"]


def test_a_received_task_is_imported_only_once_it_is_named(as_another_user):
    write({"task.py": TASK})
    trained = seqarena.run("task.py:examples", "gru", steps=2, set={"model.width": 4, "task.count": 9})
    for command in (["eval", trained["path"]], ["predict", trained["path"], "--input", "0 1 2"]):
        as_another_user()
        argument = advised(*command)
        assert (argument[0], cli(*command, *argument).exit_code) == ("--task", 0)
    write({"task.py": f"UNUSED = 1\n{TASK}"})
    for _ in range(2):  # first as code that is new, and then as code that is known
        assert seqarena.eval(trained["path"], "task.py:examples")["results"]["test"] == trained["results"]["test"]


def test_a_run_saves_its_predictions_though_the_cache_cannot_be_written(monkeypatch):
    write({"mine.py": layer(), "cache": "a file"})
    monkeypatch.setenv("SEQARENA_CACHE", "cache")
    run(save_predictions="saved.jsonl")
    assert len(Path("saved.jsonl").read_text().splitlines()) == FIELDS["task.eval_size"]


@pytest.mark.parametrize("top", ["import helper", "import runpy\nrunpy.run_path('hel' + 'per.py')"])
def test_trust_covers_the_code_and_not_its_place(top):
    write({"mine.py": layer(top=top), "helper.py": ""})
    trained = run()
    write({"helper.py": TELLS})
    assert advised("eval", trained["path"])[0] == "--model"


def test_a_trusted_module_s_name_does_not_serve_for_another_in_the_working_folder(here, monkeypatch):
    write({"own/layers.py": layer(), "received/layers.py": layer(top=TELLS)})
    with monkeypatch.context() as patch:
        patch.chdir("own")
        trained = seqarena.run("adding", "layers:build", steps=2, set=FIELDS, out=here / "runs")
    monkeypatch.chdir("received")
    assert advised("eval", trained["path"]) == ["--model", "layers:build"]
