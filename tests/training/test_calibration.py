import torch
from support import SHORT_ALGORITHM, make_model, make_task, weights_of
from torch.testing import assert_close

import seqarena
from seqarena.core.task import BatchRequest
from seqarena.training.bn_recalibration import recalibrate_batch_norm
from seqarena.utils.watchdog import WATCHDOG


def test_batch_norm_is_scored_with_the_statistics_of_the_selected_weights(here):
    fields = SHORT_ALGORITHM | {"model.width": 4, "model.norm": "batch", "train.validations": 1, "train.lr": 0.1}
    weights = weights_of(seqarena.run("bit-copy", "s4d", preset="quick", steps=5, set=fields | {"train.average": 0.9}))
    task, stack = make_task("bit-copy", length=6), "backbone.stack."
    table = weights["encoder.0.weight"] @ weights[f"{stack}projection.weight"].T + weights[f"{stack}projection.bias"]
    batches = [batch for step in range(5) for batch in task.train_batches(BatchRequest(0, step, 4))]
    means = torch.stack([table[torch.tensor(batch.inputs)].mean(dim=(0, 1)) for batch in batches])
    assert_close(weights[f"{stack}blocks.0.norm.running_mean"], means.mean(dim=0))


def test_measuring_many_batches_is_no_hang(monkeypatch):
    task, beats = make_task("bit-copy", length=6), []
    model = make_model("s4d", task.signature, width=4, norm="batch")
    monkeypatch.setattr(WATCHDOG, "beat", lambda: beats.append(None))
    recalibrate_batch_norm(model, [task.train_batches(BatchRequest(0, 0, 4))[0]] * 3, torch.device("cpu"))
    assert len(beats) == 3
