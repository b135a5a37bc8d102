"""What can be shown of GPU training without a GPU."""

from functools import partial

import pytest
import torch
from support import (
    CPU,
    EXAMPLE_LAYER,
    SEQUENCE_MODELS,
    SHORT_ADDING,
    SHORT_ALGORITHM,
    make_model,
    make_task,
    weights_of,
)
from torch.testing import assert_close
from training.team_cases import CASES, PLAIN

import seqarena
from seqarena.core.task import BatchRequest
from seqarena.core.train_config import TrainConfig
from seqarena.training.evaluator import Evaluator
from seqarena.training.runtime import devices
from seqarena.training.runtime.prefetching import Prefetcher
from seqarena.training.trainer import Trainer


def run(case, data_dir, out, **changes):
    task, model, fields = CASES[case]
    return seqarena.run(task, model, preset="quick", steps=6, set=PLAIN | fields | changes, data_dir=data_dir, out=out)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "model", "fields"),
    [
        *(("bit-copy", model, {}) for model in SEQUENCE_MODELS),
        *(("ptb-word", model, {"cutoffs": [4, 8]}) for model in ("tcn", "lstm", "sgconv-xl")),
        *(("jsb", model, {}) for model in ("tcn", "gru", "transformer", EXAMPLE_LAYER)),
        *(("glue-rte", model, {}) for model in ("tcn", "lstm", "sgconv-bert", "dngpu")),
        ("lra-text", "s4d", {"norm": "batch"}),
    ],
)
def test_a_step_stays_on_its_device_and_reads_nothing_back(task, model, fields, tiny_data):
    # The meta device has no values, so reading one fails, as does mixing its tensors with the CPU's.
    short = {"bit-copy": {"length": 4, "bins": 1}, "ptb-word": {"window": 4}, "lra-text": {"length": 8}}
    task, device = (
        make_task(task, tiny_data, stateful=model in ("lstm", "sgconv-xl"), **short.get(task, {})),
        torch.device("meta"),
    )
    predictor = make_model(model, task.signature, dropout=0.1, **fields).to(device)
    trainer = Trainer(
        Evaluator(task, predictor, device, 2), TrainConfig(batch_size=2, optimizer="sgd", average=0.9), 0, None
    )
    trainer.step()
    assert (trainer.state.log.step, trainer.state.loss_sum.device) == (1, device)


@pytest.mark.parametrize(("cuda", "mps", "chosen"), [(True, True, "cuda"), (False, True, "cpu"), (False, False, "cpu")])
def test_before_the_work_is_known_the_device_is_cuda_or_the_cpu(cuda, mps, chosen, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
    assert devices.choose_device(None).type == chosen


@pytest.mark.slow
@pytest.mark.parametrize("case", ["generated", "padded", "carried", "ranks", "penalty"])
@pytest.mark.parametrize("parts", [2, 7])
def test_accumulating_keeps_the_batch(case, parts, tiny_data, tmp_path):
    whole, split = (run(case, tiny_data, tmp_path, **{"train.accumulate": count}) for count in (1, parts))
    assert whole["id"] != split["id"]
    assert_close(weights_of(split), weights_of(whole), rtol=0, atol=1e-6)


@pytest.mark.parametrize("model", ["tcn", "transformer", "sgconv-bert", "sgconv-xl"])
def test_recomputing_gives_the_same_weights_and_keeps_less(model):
    def stepped(recompute):
        task, kept = make_task("bit-copy", length=9), []
        predictor = make_model(model, task.signature, dropout=0.2)
        trainer = Trainer(
            Evaluator(task, predictor, CPU, 2), TrainConfig(recompute=recompute, optimizer="sgd"), 0, None
        )
        with torch.autograd.graph.saved_tensors_hooks(lambda x: (kept.append(x.numel()), x)[1], lambda x: x):
            trainer.step()
        return predictor.state_dict(), sum(kept)

    (plain, plain_kept), (recomputed, kept) = stepped(False), stepped(True)
    assert_close(recomputed, plain, rtol=0, atol=0)
    assert kept < 0.7 * plain_kept


def test_recomputing_is_refused_without_blocks(here):
    with pytest.raises(seqarena.InputError, match="not made of blocks"):
        seqarena.run("adding", "stack-rnn", preset="quick", steps=1, set={"train.recompute": True})


@pytest.mark.slow
@pytest.mark.parametrize("model", [name for name in SEQUENCE_MODELS if "gpu" not in name])
def test_bf16_trains_near_fp32(model, here):
    options = {"preset": "quick", "steps": 2, "split": "valid"}
    fields = SHORT_ALGORITHM | {"model.width": 12, "train.optimizer": "sgd"}
    full, half = (
        seqarena.run("bit-copy", model, set=fields | {"train.precision": p}, **options) for p in ("fp32", "bf16")
    )
    assert half["results"]["valid"]["loss"] == pytest.approx(full["results"]["valid"]["loss"], rel=0.02)
    stays_in_fp32 = model in ("lstm", "gru", "rnn", "lstm-attention")  # on a CPU
    assert stays_in_fp32 or half["results"]["valid"]["loss"] != full["results"]["valid"]["loss"]


@pytest.mark.slow
def test_a_compiled_model_trains_alike(here, monkeypatch):
    graphs = []
    monkeypatch.setattr(
        torch, "compile", partial(torch.compile, backend=lambda graph, _: graphs.append(graph) or graph)
    )
    plain, compiled = (
        seqarena.run(
            "adding", "transformer", preset="quick", steps=3, set=SHORT_ADDING | {"train.compile": on}, out=str(on)
        )
        for on in (False, True)
    )
    assert (plain["id"], bool(graphs)) == (compiled["id"], True)
    # Only the plain run is fused, and Adam magnifies the rounding of gradients that are nearly zero.
    assert_close(weights_of(compiled), weights_of(plain), rtol=0, atol=2e-4)


def test_prefetching_gives_what_was_asked_for_and_makes_it_once():
    made = []
    fetch = Prefetcher(lambda draw: made.append(draw) or [draw])
    draws = [BatchRequest(0, step, 4, stage) for step, stage in enumerate([0, 0, 1, 1])]
    assert [fetch(draw) for draw in draws] == [[draw] for draw in draws]
    assert [made.count(draw) for draw in draws] == [1] * 4


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model.width": 4000}, "Lower --params"),
        ({"task.length": 100_000, "train.batch_size": 4096}, "train.accumulate"),
    ],
)
def test_what_cannot_fit_is_refused_at_once(fields, message, here, monkeypatch):
    monkeypatch.setattr("seqarena.study.planning.workload.memory_of", lambda device: 2 * 10**9)
    with pytest.raises(seqarena.InputError, match=message):
        seqarena.run("adding", "tcn", preset="quick", set=fields)
