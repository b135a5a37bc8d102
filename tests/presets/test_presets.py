import pytest
import torch
from support import CAUSAL_MODELS, CPU, EXAMPLE_LAYER, SHORT_ADDING, record_of, suits

import seqarena
from seqarena.core.model import ModelInput
from seqarena.core.overrides import parse_size
from seqarena.core.registry import FOLDERS, MODELS, TASKS
from seqarena.core.task import BatchRequest
from seqarena.papers.neural_gpu.tasks.algorithmic import Algorithmic
from seqarena.presets.library import PRESETS, suites
from seqarena.study.planning.planner import draft_plan
from seqarena.study.request import Entrant, EvalConfig
from seqarena.tasks.probes.base import Probe

pytestmark = pytest.mark.slow

LONG_RANGE = [*suites()["lra"].tasks, "speech-commands", "speech-commands-10"]
TRAINABLE = [name for name in TASKS if name != "lambada-openai"]


def plan(task, model, preset, data_dir, **layer):
    return draft_plan(Entrant(task, model, model, preset, layer, EvalConfig(data_dir)), CPU)


def models_for(task, preset):
    """Where the same presets apply to many models or tasks, these take turns, or the test would grow quadratically."""
    turn = TRAINABLE.index(task) * len(PRESETS) + PRESETS.index(preset)
    layers = [name for name, entry in MODELS.items() if entry.layer and entry.location is None]  # one set of presets
    networks = [name for name in MODELS if name not in layers]
    if issubclass(TASKS[task].load(), Probe):
        networks = networks[TRAINABLE.index(task) % 6 :: 6]
    elif issubclass(TASKS[task].load(), Algorithmic) or task.startswith("glue-"):  # these too share their presets
        networks = networks[TRAINABLE.index(task) % 3 :: 3]
    return [*networks, layers[turn % len(layers)]]


def test_no_two_folders_give_a_preset_the_same_name():
    names = [file.name for folder in FOLDERS for file in folder.glob("presets/*.toml")]
    assert len(names) == len(set(names)) > len(TASKS)


@pytest.mark.parametrize(
    ("task", "parameters"),
    [("adding", 70_369), ("copy-memory", 12_530), ("jsb", 269_938), ("smnist", 66_910), ("nottingham", 1_053_238)],
)
def test_the_paper_tcns_have_the_authors_sizes(task, parameters, tiny_data):
    found = plan(task, "tcn", "paper", tiny_data)
    assert (found.parameters, found.warnings) == (parameters, [])


def test_the_paper_lengths():
    assert [plan(task, "tcn", "paper", None).task.settings.length for task in ("adding", "copy-memory")] == [600, 1000]


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("task", TRAINABLE)
def test_every_preset_resolves_for_every_model_or_says_why_not(task, preset, tiny_data):
    signature = plan(task, "identity", preset, tiny_data, **{"model.width": 12}).signature
    for model in models_for(task, preset):
        if model in CAUSAL_MODELS or suits(model, signature):
            assert plan(task, model, preset, tiny_data, **{"model.width": 12}).warnings == []
        else:
            with pytest.raises(seqarena.InputError, match=r"sees the future|algorithmic tasks only|images only"):
                plan(task, model, preset, tiny_data)


@pytest.mark.parametrize("model", ["s4", "s4d"])
@pytest.mark.parametrize("task", LONG_RANGE)
def test_each_long_range_paper_preset_takes_a_step_on_the_official_layout(task, model, tiny_data):
    # Narrow, to save time. The next test takes SGConv's step at full size.
    assert plan(task, model, "paper", tiny_data).settings.width >= 128
    found = plan(task, model, "paper", tiny_data, **{"model.width": 8})
    predictor = found.architecture.build(found.settings, found.signature)
    (batch,) = found.task.train_batches(BatchRequest(seed=0, step=0, size=2))
    predictor.head.loss(predictor(ModelInput.of(batch, CPU)).hidden, torch.tensor(batch.targets)).sum().backward()
    assert found.task.provenance("test").origin == "subset"
    assert all(parameter.grad.isfinite().all() for parameter in predictor.parameters())


@pytest.mark.parametrize("task", LONG_RANGE)
def test_sgconv_trains_at_its_published_size(task, here, tiny_data):
    fields = {"train.batch_size": 1, "train.valid_limit": 1, "train.validations": 1}
    run = seqarena.run(task, "sgconv", preset="paper", steps=1, limit=1, set=fields, data_dir=tiny_data)
    assert (run["status"], run["data"]["train"]["origin"]) == ("done", "subset")


@pytest.mark.parametrize("model", ["tcn", "lstm", "gru", "rnn", "transformer", EXAMPLE_LAYER])
def test_sizing_finds_the_nearest_width_or_a_multiple_of_8(model, tiny_data):
    found = plan("jsb", model, "cpu", tiny_data, params="300k")
    width = found.settings.width
    neighbours = [plan("jsb", model, "cpu", tiny_data, **{"model.width": width + step}).parameters for step in (-1, 1)]
    assert abs(found.parameters - 300_000) <= 15_000
    assert width % 8 == 0 or abs(found.parameters - 300_000) <= min(abs(count - 300_000) for count in neighbours)
    built = found.architecture.build(found.settings, found.signature)
    assert found.parameters == torch.nn.utils.parameters_to_vector(built.parameters()).numel()


def test_a_size_out_of_reach_runs_and_is_flagged():
    (warning,) = plan("adding", "tcn", "cpu", None, params=100).warnings
    assert "from the 100 asked for" in warning


@pytest.mark.parametrize(("text", "count"), [("70k", 70_000), ("1.5M", 1_500_000), ("3e5", 300_000), (1234, 1234)])
def test_sizes(text, count):
    assert parse_size(text) == count


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
def test_the_order_is_preset_then_file_then_flags(here, encoding, newline):
    text = '# réglages\nparams = "3k"\n[train]\nlr = 0.5\nbatch_size = 3\nclip = "none"\n'
    (here / "own.toml").write_text(text, encoding, newline=newline)
    fields = SHORT_ADDING | {"train.lr": 0.25, "model.width": 5}
    spec = record_of(seqarena.run("adding", "tcn", preset="quick", steps=1, config="own.toml", set=fields)).spec
    assert [spec.train[name] for name in ("warmup", "batch_size", "clip", "lr")] == [0.05, 3, None, 0.25]
    assert spec.model.settings["width"] == 5
