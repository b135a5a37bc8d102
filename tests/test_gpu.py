"""Every model on a GPU, against the CPU. Run with: make gpu"""

import pytest
import stand_ins
import torch
from support import (
    CAUSAL_MODELS,
    EXAMPLE_LAYER,
    IMAGE_MODELS,
    SEQUENCE_MODELS,
    SHORT_ADDING,
    SHORT_ALGORITHM,
    make_model,
    make_task,
    record_of,
)
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

import seqarena
import seqarena.nn
from seqarena.core.model import ModelInput
from seqarena.core.signature import Classes, Signature, Tokens
from seqarena.training.runtime.devices import computing_on

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

PAIRS = [(task, model) for task in ("jsb", "ptb-word", "lambada") for model in (*CAUSAL_MODELS, EXAMPLE_LAYER)]
PAIRS += [("binary-add", model) for model in SEQUENCE_MODELS]
PAIRS += [("glue-rte", "sgconv-bert"), *(("imagenet", model) for model in IMAGE_MODELS)]


@pytest.mark.parametrize(("task", "model"), PAIRS)
def test_a_run_on_a_gpu_scores_the_same_on_a_cpu(task, model, here, tiny_data):
    fields = {"model.width": 12, "model.dropout": 0.1} | (SHORT_ALGORITHM if task == "binary-add" else {})
    run = seqarena.run(task, model, preset="quick", steps=5, set=fields, data_dir=tiny_data, device="cuda")
    on_cpu = seqarena.eval(run["path"], data_dir=tiny_data, device="cpu")["results"]["test"]
    assert on_cpu["count"] == run["results"]["test"]["count"]
    assert on_cpu["loss"] == pytest.approx(run["results"]["test"]["loss"], rel=2e-3)


@pytest.mark.parametrize(
    "fields", [{"train.precision": "bf16"}, {"train.compile": True}, {"train.recompute": True}, {"train.accumulate": 2}]
)
@pytest.mark.parametrize("model", ["tcn", "transformer", "sgconv"])
def test_an_option_changes_the_loss_by_rounding_alone(model, fields, here, tiny_data):
    def loss(out, changes):
        fields = {"model.width": 16, "model.dropout": 0, "train.optimizer": "sgd"} | changes
        run = seqarena.run("jsb", model, steps=5, set=fields, data_dir=tiny_data, device="cuda", out=out)
        return run["results"]["test"]["loss"]

    assert loss("changed", fields) == pytest.approx(loss("plain", {}), rel=2e-2)


def test_a_worker_takes_a_gpu(here):
    (run,) = seqarena.compare("adding", "gru", preset="quick", steps=5, seeds=1, executor="local")["runs"]
    assert record_of(run).environment["device"] != "cpu"


CUDA_ONLY = f"{stand_ins.__file__}:CudaOnly"
SHORT = {"preset": "quick", "steps": 5, "set": SHORT_ADDING}
LAST_GPU = f"cuda:{torch.cuda.device_count() - 1}"


@pytest.mark.parametrize("device", ["cuda", LAST_GPU])
@pytest.mark.parametrize(
    "placement", [{}, {"workers": 2}, {"executor": "ray"}, {"executor": "slurm", "slurm": {"cluster": "local"}}]
)
def test_a_layer_for_cuda_and_bf16_alone_runs_on_the_named_gpu(device, placement, here):
    if placement.get("executor") == "slurm":  # submitit's local jobs see only the GPUs that they ask for
        placement = placement | {"slurm": {"cluster": "local", "gpus_per_node": torch.cuda.device_count()}}
    runs = seqarena.compare("adding", [CUDA_ONLY, "gru"], seeds=2, trials=0, device=device, **SHORT, **placement)[
        "runs"
    ]
    assert {(run["status"], record_of(run).environment["device"]) for run in runs} == {
        ("done", torch.cuda.get_device_name(device))
    }
    assert seqarena.eval(runs[0]["path"], device=device)["status"] == "done"


def test_it_is_checked_and_its_profile_has_the_gpus_memory(here):
    seqarena.check(CUDA_ONLY, device="cuda", strict=True)
    short, long = seqarena.profile([CUDA_ONLY], lengths=[256, 2048], device="cuda")["models"][0]["points"]
    assert 0 < 4 * short["peak_bytes"] < long["peak_bytes"]


@pytest.mark.parametrize("model", ["transformer", "bert", "transformer-xl"])
@pytest.mark.parametrize("width", [18, 20, 44])
def test_attention_is_fused_at_any_width(model, width):
    predictor = make_model(model, Signature(Tokens(5), Classes(5), 50, causal=False), width=width, heads=2).cuda()
    inputs, lengths = torch.zeros(2, 50, dtype=torch.int64, device="cuda"), torch.tensor([50, 30], device="cuda")
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]):  # any other is an error
        predictor(ModelInput(inputs, lengths, None, 50, None)).hidden.square().sum().backward()
    assert all(weight.grad.isfinite().all() for weight in predictor.backbone.parameters() if weight.grad is not None)


@pytest.mark.parametrize("layer", [nn.Linear(256, 256), nn.Conv1d(256, 256, 3), nn.GRU(256, 256)])
def test_without_tf32_products_convolutions_and_rnns_are_exact_alike(layer):
    def outputs(x):
        y = layer.to(x)(x)
        return y[0] if isinstance(y, tuple) else y

    x = torch.randn(8, 256, 256)
    with computing_on(torch.device("cuda")):
        torch.testing.assert_close(outputs(x.cuda()).cpu(), outputs(x), rtol=0, atol=5e-5)


def test_tf32_is_recorded(here):
    run = seqarena.run("adding", "tcn", device="cuda", **SHORT | {"set": SHORT_ADDING | {"train.precision": "tf32"}})
    assert record_of(run).environment["tf32"] == "on"


@pytest.mark.parametrize("model", ["lstm", "gru", "rnn", "lstm-attention", "torch.nn:LSTM"])
def test_nothing_runs_in_float16_under_bf16_autocast(model):
    kinds = set()

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            kinds.update(getattr(each, "dtype", None) for each in (result if isinstance(result, tuple) else [result]))
            return result

    predictor = make_model(model, make_task("bit-copy").signature).cuda()
    with torch.autocast("cuda", torch.bfloat16), Watch():
        predictor(ModelInput(torch.zeros(2, 6, dtype=torch.int64, device="cuda"), None, None, 6, None))
    assert torch.float32 in kinds
    assert torch.float16 not in kinds


def test_a_layer_of_flash_linear_attention_is_checked_and_compared(here):
    pytest.importorskip("fla")
    layer, fields = "fla.layers:GatedDeltaNet", {"model.num_heads": 2, "model.head_dim": 32}
    seqarena.check(layer, set=fields, device="cuda", strict=True)
    own = {name.replace("model.", "models.fla."): value for name, value in fields.items()}
    options = {"preset": "quick", "steps": 5, "seeds": 1, "trials": 0, "params": "100k", "set": own, "device": "cuda"}
    assert {run["status"] for run in seqarena.compare("adding", {"fla": layer, "gru": "gru"}, **options)["runs"]} == {
        "done"
    }


@pytest.mark.parametrize("name", ["Mamba2", "Mamba3", "GLA", "DeltaNet", "GatedDeltaNet", "KDA", "MLSTM"])
@pytest.mark.parametrize("width", [64, 30, 768])
def test_flash_linear_attentions_kernels_equal_the_chunked_form(name, width, capsys):
    pytest.importorskip("fla")
    layer, x = getattr(seqarena.nn, name)(width).cuda(), torch.randn(2, 150, width, device="cuda", requires_grad=True)

    def results():
        with torch.autocast("cuda", torch.bfloat16):
            y = layer(x)
        return y, *torch.autograd.grad(y, x, x.detach().bfloat16())

    with seqarena.nn.unfused():
        chunked = results()
    for got, wanted in zip(results(), chunked, strict=True):
        assert (got - wanted).norm() < 0.05 * wanted.norm()
    assert "cannot run" not in capsys.readouterr().err  # or the chunks would have been compared with themselves
