import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import official_files
import pytest
from support import EXAMPLE_LAYER, SEQUENCE_MODELS, SHORT_ADDING, SHORT_ALGORITHM, cli, cli_json, flags, record_of

import seqarena
from seqarena.core.registry import MODELS, TASKS
from seqarena.papers.neural_gpu.tasks.algorithmic import Algorithmic
from seqarena.runs.folder import open_run
from seqarena.tasks.probes.base import Probe

SMALL = ["--params", "2k", "--steps", "3", *flags(SHORT_ADDING)]
COMMAND = [sys.executable, "-m", "seqarena"]


@pytest.mark.slow
def test_list_and_info_cover_the_registry():
    names = {kind: [entry["name"] for entry in cli_json("list", kind)] for kind in ("tasks", "models", "suites")}
    assert (names["tasks"], names["models"]) == (list(TASKS), list(MODELS))
    for name in (name for found in names.values() for name in found):
        assert cli("info", name).stdout.startswith(f"{name}: ")
    assert cli_json("info", "jsb")["published"]["values"]["tcn"] == 8.10
    assert cli_json("info", EXAMPLE_LAYER)["fields"]["model.taps"]["default"] == 32


@pytest.mark.slow
def test_listing_and_reporting_need_no_torch(here):
    cli_json("run", "adding", "tcn", *SMALL)
    calls = "s.list('models'); s.info('ptb-word'); s.report('runs', show=True)._repr_html_(); s.data('status')"
    script = f"import sys, seqarena.cli.main, seqarena as s; {calls}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run addin tcn", "Did you mean 'adding'"),
        ("run adding tnc", "Did you mean 'tcn'"),
        ("run demo tcn", "seqarena compare demo"),
        ("run adding tcn --preset fast", "quick, cpu, paper"),
        ("run adding tcn --set task.lenght=5", "Did you mean 'task.length'"),
        ("run adding tcn --set length=5", "Did you mean 'task.length'"),
        ("run adding tcn --set model.embedding=5", "Unknown field 'model.embedding'"),
        ("run adding tcn --set train.lr=-1", "train.lr cannot be -1"),
        ("run adding tcn --set train.lr=nan", "finite"),
        ("run adding tcn --set model.dropout=1", "less than 1"),
        ("run adding tcn --set train.lr", "a field and a value"),
        ("run adding tcn --set train.patience=2", "train.schedule=plateau"),
        ("run adding tcn --set train.curriculum=0.1", "an algorithmic task"),
        ("run binary-add tcn --set train.pull=0.1", "relaxation"),
        ("run binary-add dngpu --set model.width=50", "multiple of 3"),
        ("run binary-add dngpu --set task.base=3", "2, 4 or 10"),
        ("run adding tcn --params lots", "70k"),
        ("run adding tcn --params 900b", "the limit is"),
        ("run adding tcn --params 5k --set model.width=3", "only one"),
        ("run adding tcn --steps -1", "train.steps"),
        ("run adding tcn --seed -1", "--seed"),
        ("run adding tcn --limit 0", "--limit"),
        ("run adding tcn --split dev", "train, valid, test"),
        ("run adding tcn --device abacus", "--device cpu"),
        ("run adding tcn --config absent.toml", "Cannot read"),
        ("run adding tcn --config file", "not valid TOML"),
        ("run adding tcn --out file/runs", "--out"),
        ("run jsb tcn --data-dir .", "JSB_Chorales.mat"),
        ("run jsb tcn --data-dir damaged", "JSB_Chorales.mat"),
        ("run ptb-word tcn --set task.window=4 --set task.stride=5", "skip targets"),
        ("run ptb-word tcn --set task.history=carried", "a model with state"),
        ("run lambada-openai tcn", "test split only"),
        ("run ptb-word hf:./nowhere", "does not exist"),
        ("compare adding", "--models"),
        ("compare adding --models tcn,tcn", "Name them"),
        ("compare adding --models tcn --seeds 0", "--seeds"),
        ("compare adding --models tcn,lstm --set model.levels=2", "models.NAME.FIELD"),
        ("compare adding --models tcn --set models.lstm.layers=2", "Unknown entrant 'lstm'"),
        ("compare adding jsb --models tcn --data-dir .", "JSB_Chorales.mat"),
        ("eval nowhere", "not a run's folder"),
        ("eval hf:./nowhere --task ptb-word", "does not exist"),
        ("report .", "holds no runs"),
        ("list things", "tasks, models, suites"),
        ("info nothing", "Unknown task, model or suite"),
        ("data fetch", "Name the data set"),
    ],
)
def test_bad_input_gets_one_message_before_anything_runs(here, arguments, message):
    Path("file").write_text("not = toml = at all")
    official_files.write(here / "damaged" / "jsb_chorales" / "JSB_Chorales.mat", "<html>")
    result = cli(*arguments.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    assert message in result.stderr
    assert not Path("runs").exists()


@pytest.mark.slow
@pytest.mark.parametrize("task", [name for name in TASKS if name != "lambada-openai"])
def test_every_task_trains_and_scores_the_same_again(task, here, tiny_data):
    fields = SHORT_ALGORITHM if issubclass(TASKS[task].load(), Algorithmic) else {"train.validations": 1}
    fields = fields | {"task.eval_size": 4} if issubclass(TASKS[task].load(), Probe) else fields
    if task in ("lra-listops", "lra-pathfinder", "lra-pathx"):  # their examples take long to generate
        fields = fields | {"task.train_size": 32, "task.eval_size": 4}
    run = seqarena.run(task, "tcn", preset="quick", steps=2, set=fields | {"model.width": 6}, data_dir=tiny_data)
    assert run["status"] == "done"
    assert run["data"]["test"]["origin"] in ("generated", "subset")
    again = seqarena.eval(run["path"], data_dir=tiny_data)["results"]
    assert again == {name: result for name, result in run["results"].items() if name != "valid"}


@pytest.mark.slow
@pytest.mark.parametrize("task", ["wikitext-103", "lambada", "text8"])
@pytest.mark.parametrize("model", ["tcn", "lstm"])
def test_language_models_learn_from_the_real_layouts(task, model, here, tiny_data):
    fields = {"task.window": 24, "model.width": 24, "model.cutoffs": [6, 12], "train.lr": 0.02}
    result = seqarena.run(task, model, preset="quick", steps=80, set=fields, data_dir=tiny_data)["results"]["test"]
    assert result["metrics"]["perplexity"] < 0.6 * result["baseline"]["perplexity"]


@pytest.mark.parametrize(
    ("task", "model", "field", "value"),
    [
        ("ptb-char", "lstm", "cutoffs", [2000, 10000]),
        ("ptb-char", "lstm", "cutoffs", [5, 10000]),
        ("adding", "sgconv-xl", "long_memory", 256),
        ("bit-copy", "bert+lstm", "mixer_project", True),
        ("bit-copy", "transformer", "bidirectional", True),
    ],
)
def test_a_field_that_this_task_would_ignore_is_refused(here, tiny_data, task, model, field, value):
    with pytest.raises(seqarena.InputError, match=rf"model\.{field} would have no effect"):
        seqarena.run(task, model, preset="quick", set={f"model.{field}": value}, data_dir=tiny_data)


@pytest.mark.slow
def test_every_model_runs_on_an_algorithmic_task(here):
    fields = flags(SHORT_ALGORITHM | {"model.width": 6})
    names = [*SEQUENCE_MODELS, EXAMPLE_LAYER]
    models = ",".join(names)
    options = ["--seeds", 1, "--steps", 2, "--trials", 0, "--workers", 1]
    document = cli_json("compare", "binary-add", "--models", models, *options, *fields)
    assert [run["results"]["test/bits=9"]["count"] for run in document["runs"]] == [8] * len(names)
    page = Path(document["report"]).read_text()
    for text in (
        "training range",
        "The state of dngpu",
        "The state of neural-gpu",
        "bits=9/long-carry",
        "selected beyond",
    ):
        assert text in page


@pytest.mark.slow
def test_bit_copy_generalises_under_quick(here):
    run = seqarena.run("bit-copy", "dngpu", preset="quick")
    by_length = [result for name, result in run["results"].items() if name.count("/") == 1]
    assert sum(result["metrics"]["fully_correct_output_rate"] == 1 for result in by_length) >= 3
    answer = seqarena.predict(run["path"], "0010111010")
    assert answer["answer"] == answer["expected"] == "0010111010"


def test_all_four_beat_the_baseline_on_real_chorales_under_quick(here, real_data):
    runs = [
        seqarena.run("jsb", model, preset="quick", params="60k", data_dir=real_data)
        for model in ("tcn", "lstm", "gru", "rnn")
    ]
    assert [run["results"]["test"]["metrics"]["nll"] < 10.5 for run in runs] == [True] * 4


def test_entrants_take_their_own_fields_and_a_short_field_is_warned_of_first(here):
    own = [
        "--set",
        "models.short.levels=1",
        "--set",
        "models.short.model.kernel_size=2",
        "--set",
        "models.long.params=9k",
    ]
    result = cli(
        "compare", "adding", "--models", "short=tcn,long=tcn", "--seeds", 2, "--trials", 0, *SMALL, *own, "--json"
    )
    runs = json.loads(result.stdout)["runs"]
    assert [(run["model"], run["seed"]) for run in runs] == [("short", 0), ("short", 1), ("long", 0), ("long", 1)]
    assert [record_of(run).spec.model.settings["levels"] for run in runs] == [1, 1, 8, 8]
    assert runs[2]["parameters"] > 3 * runs[0]["parameters"]
    assert result.stderr.index("receptive field is 3 positions, but the task needs 8") < result.stderr.index("[1/4]")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "status"),
    [("x * float('nan')", "diverged"), ("x + torch.empty(2**55)[0]", "out_of_memory"), ("x[99]", "failed")],
)
def test_a_bad_outcome_is_recorded_and_does_not_stop_a_comparison(here, fault, status):
    Path("bad.py").write_text(
        "import torch\nclass build(torch.nn.Identity):\n    def __init__(self, width):\n        super().__init__()\n"
        f"    def forward(self, x):\n        print('noise')\n        return {fault} if len(x) == 32 else x\n"
    )
    result = cli("compare", "adding", "--models", "bad.py:build,tcn", "--seeds", 1, *SMALL, "--json")
    document = json.loads(result.stdout)
    assert (result.exit_code, [run["status"] for run in document["runs"]]) == (1, [status, "done"])
    assert (open_run(document["runs"][0]["path"]).record.status, document["runs"][0]["results"]) == (status, {})
    assert f"0 of 1, 1 {status.replace('_', ' ')}" in Path(document["report"]).read_text()


def test_a_second_command_on_the_same_run_is_turned_away(here):
    run = cli_json("run", "adding", "tcn", *SMALL)
    with open_run(run["path"]).folder.claimed():
        result = cli("run", "adding", "tcn", *SMALL)
    assert result.exit_code == 2
    assert "Another command" in result.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_saves_and_says_how_to_go_on(here):
    arguments = ["run", "adding", "tcn", "--steps", "10000000", *flags(SHORT_ADDING | {"train.checkpoint_steps": 5})]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        try:
            deadline = time.monotonic() + 120
            while (
                not any(here.rglob("checkpoint.safetensors")) and process.poll() is None and time.monotonic() < deadline
            ):
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130
    assert "saved a checkpoint. Run the same command again to resume" in errors
    assert "Traceback" not in errors


@pytest.mark.slow
def test_the_command_in_an_error_runs_as_pasted_and_where_the_user_works(here, tiny_data):
    Path("my data").mkdir()
    Path("my data/a.txt").write_text(" ".join(str(number**3) for number in range(400)))
    path = cli_json("run", "adding", "gru", *SMALL)["path"]
    where = ["--out", "my runs", "--device", "cpu", "--data-dir", str(tiny_data)]
    refused = cli("eval", path, "--task", "my data/a.txt", *where)
    words = shlex.split(refused.stderr.rpartition(": seqarena ")[2])
    assert (refused.exit_code, words[-6:]) == (2, where)
    assert Path(cli_json(*words, "--preset", "quick", "--steps", 1)["path"]).is_relative_to(Path("my runs").absolute())
    assert shlex.split(cli("run", "glue", "gru", *where).stderr)[-6:] == where
