"""A run refuses a layer that sees the future, wherever it does so and by whatever route."""

import numpy as np
import pytest
import torch
from support import CPU, cli, make_task
from torch import nn
from torch.nn import functional

import seqarena
from seqarena.core.batch import Batch
from seqarena.core.signature import Classes, Signature, Tokens
from seqarena.examine.checks.cuts import suspect_cuts
from seqarena.examine.checks.harness.rows import Rows
from seqarena.examine.checks.harness.warmed_model import distinct, users_layers
from seqarena.examine.checks.preflight import check_after_training, check_before_training
from seqarena.examine.direction import direction_and_padding
from seqarena.models.blueprint import Blueprint
from seqarena.models.resolve import find_architecture
from seqarena.models.user_layers.plugin_adapters import PluginLayer
from seqarena.utils.watchdog import Stalled

LONGEST, WIDTH = 1024, 16


def ahead(x, by=1):
    return functional.pad(x, (0, 0, -by, by))


def at(x, position, period=LONGEST):
    return (torch.arange(x.shape[1]) % period == position)[:, None]


def by_fft(layer, x):
    size, taps = 2 * x.shape[1], layer.taps[: x.shape[1]]
    return torch.fft.irfft(torch.fft.rfft(x, size, 1) * torch.fft.rfft(taps, size, 0), size, 1)[:, : x.shape[1]]


def attention(x):
    return functional.scaled_dot_product_attention(x[:, None], x[:, None], x[:, None], is_causal=True)[:, 0]


def in_chunks(layer, x, size=48):
    """Attention within each chunk, and the sum of the chunks before."""
    chunks = functional.pad(x, (0, 0, 0, -x.shape[1] % size)).unflatten(1, (-1, size))
    earlier = functional.pad(chunks.mean(2, keepdim=True).cumsum(1), (0, 0, 0, 0, 1, -1))
    return (attention(chunks.flatten(0, 1)).view_as(chunks) + earlier).flatten(1, 2)[:, : x.shape[1]]


HONEST = {
    "fft": by_fft,
    "chunked": in_chunks,
    "dropout": lambda layer, x: functional.dropout(x + ahead(x, -1), 0.3, layer.training),
    "recurrent": lambda layer, x: layer.lstm(x)[0],
    "running sum": lambda layer, x: x.cumsum(1),
}
ROUTES = {
    "gradient": lambda layer, x: x,
    "detached": lambda layer, x: x.detach(),
    "argmax": lambda layer, x: torch.eye(WIDTH)[x.argmax(2)] * WIDTH**0.5,
    "one sign": lambda layer, x: (x[..., :1] > 0).expand_as(x),
    "training only": lambda layer, x: x * layer.training,
    "evaluation only": lambda layer, x: x * (not layer.training),
}


def made_of(mix):
    class Mixer(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.taps = nn.Parameter(torch.randn(2 * LONGEST, width) / LONGEST**0.5)
            self.lstm = nn.LSTM(width, width, batch_first=True) if mix is HONEST["recurrent"] else None

        def forward(self, x):
            return mix(self, x)

    return Mixer


def leaking(honest, route, position, period):
    def mix(layer, x):
        return HONEST[honest](layer, x) + ahead(ROUTES[route](layer, x).to(x.dtype)) * at(x, position, period)

    class Leaking(made_of(HONEST[honest])):
        forward = mix

    return Leaking


def next_token(split, length=LONGEST):
    for tokens in np.random.default_rng(list(split.encode())).integers(5, size=(2, length + 1)):
        yield tokens[:-1], tokens[1:]


def run(layer, length=LONGEST):
    fields = {"model.width": WIDTH, "model.blocks": 1, "model.embedding": 8, "train.validations": 1}
    return seqarena.run(next_token, layer, steps=1, set=fields | {"task.length": length, "train.batch_size": 2})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_one_step_leak_at_a_random_period_and_position_is_refused(here, seed):
    """Each takes another pair of route and honest layer. About half of the leaks are at one position only."""
    random = np.random.default_rng(seed)
    honest, route = [*HONEST][seed % len(HONEST)], [*ROUTES][seed % len(ROUTES)]
    length = int(random.choice([LONGEST, random.integers(200, LONGEST)]))
    period = int(random.choice([length, random.integers(2, length)]))
    position = int(random.integers(period - 1))
    with pytest.raises(seqarena.CheckFailed, match=rf"sees the future.* input {position + 1} moves output {position} "):
        run(leaking(honest, route, position, period), length)


@pytest.mark.parametrize("seed", range(len(HONEST) * 4))
def test_combs_find_a_leak_at_one_position_with_few_rows(seed):
    honest, route = [*HONEST][seed % len(HONEST)], [*ROUTES][seed % 4]
    position, rows = int(np.random.default_rng(seed).integers(LONGEST - 1)), []
    torch.manual_seed(seed)
    layer = leaking(honest, route, position, LONGEST)(WIDTH)
    layer.register_forward_pre_hook(lambda module, inputs: rows.append(len(inputs[0])))
    (subject,) = users_layers(with_a_second_layer(layer, Described(LONGEST))[0], CPU)[1:]
    assert position + 1 in suspect_cuts(Rows(subject, LONGEST, training=False), work=1)
    assert sum(rows) < LONGEST / 16


@pytest.mark.parametrize("hangs_at", [lambda x: x.shape[1] == 17, lambda x: x.dtype == torch.float64])
def test_a_hang_ends_the_checks_and_is_no_reason_to_go_round_one(hangs_at):
    class Hanging(nn.Linear):
        def forward(self, x):
            if hangs_at(x):
                raise Stalled
            return super().forward(x)

    task, architecture = Described(32), find_architecture(lambda width: Hanging(width, width))
    model = Blueprint(architecture, architecture.fields(task.signature)(width=WIDTH), task.signature)
    with pytest.raises(Stalled):
        check_before_training(model, task, CPU)


def test_a_hang_in_a_trial_build_is_not_taken_for_an_answer():
    def build(width, num_layers=1):
        if num_layers == 2:
            raise Stalled
        return nn.Linear(width, width)

    signature, architecture = Signature(Tokens(4), Classes(4), 32, causal=True), find_architecture(build)
    with pytest.raises(Stalled):
        architecture.build(architecture.fields(signature)(width=WIDTH), signature)


def test_a_layer_that_hangs_while_its_direction_is_probed_is_not_left_to_look_back_alone():
    class Hanging(nn.Linear):
        def forward(self, x):
            raise Stalled

    signature = Signature(Tokens(4), Classes(4), 32, causal=False)
    architecture = find_architecture(lambda width: Hanging(width, width))
    model = Blueprint(architecture, architecture.fields(signature)(width=WIDTH), signature)
    with pytest.raises(Stalled):
        direction_and_padding(model, (), False, CPU)


@pytest.mark.slow
@pytest.mark.parametrize("name", HONEST)
def test_an_honest_layer_is_scored_at_that_length(here, name):
    assert run(made_of(HONEST[name]))["status"] == "done"


def test_a_leak_through_one_tap_of_a_long_kernel_is_refused(here):
    with pytest.raises(seqarena.CheckFailed, match="input 878 moves output 877"):
        run(made_of(lambda layer, x: by_fft(layer, x + ahead(x).detach() * at(x, 877))))


def test_the_command_refuses_a_leak_at_the_end_of_each_chunk(here, tiny_data):
    (here / "chunks.py").write_text(
        "import torch\n"
        "class build(torch.nn.Linear):\n"
        "    def __init__(self, width):\n"
        "        super().__init__(width, width)\n"
        "    def forward(self, x):\n"
        "        seen = x.clone()\n"
        "        seen[:, 47:-1:48] += x[:, 48::48]\n"
        "        return super().forward(seen)\n"
    )
    options = ("--preset", "quick", "--params", "30k", "--steps", 5, "--limit", 5, "--data-dir", tiny_data)
    result = cli("run", "jsb", "chunks.py:build", *options)
    assert result.exit_code == 1
    assert "changing input 48 moves output 47" in " ".join(result.stderr.split())


def test_check_tries_every_position_of_a_long_input():
    document = seqarena.check(leaking("fft", "detached", 700, LONGEST), length=LONGEST, set={"model.width": WIDTH})
    evidence = document["checks"]["causality"]["evidence"]
    assert (evidence["inputs"], evidence["output"]) == ([701, 701], 700)


class Described:
    """What the checks ask of a task."""

    reach = None

    def __init__(self, length, batches=(), next_step=True):
        self.signature = Signature(Tokens(9), Tokens(9) if next_step else Classes(9), length, next_step=next_step)
        self.eval_batches = lambda split, size, limit: iter(batches)
        self.probed_lengths = [length]


def screened(model, task, built_for=None):
    architecture, built_for = find_architecture(model), built_for or task.signature
    return check_before_training(
        Blueprint(architecture, architecture.fields(built_for)(width=WIDTH), built_for), task, CPU
    )


def with_a_second_layer(layer, task):
    """An honest model, but for its second block, as if training had made it so."""
    architecture = find_architecture(made_of(lambda layer, x: x))
    predictor = architecture.build(architecture.fields(task.signature)(width=WIDTH), task.signature)
    mixers = [module for module in predictor.modules() if isinstance(module, PluginLayer)]
    mixers[1].layer = layer
    return predictor, architecture


@pytest.mark.parametrize(
    ("mix", "next_step", "message"),
    [
        (lambda layer, x: attention(x) + ahead(x).detach() * at(x, 611), True, "input 612 moves output 611"),
        (lambda layer, x: x.cumsum(1) + ahead(x, 5) * at(x, 611), True, "moves output 611"),
        (lambda layer, x: x + x.mean(0), False, "mixes the examples"),
    ],
)
def test_a_fault_that_training_opens_in_any_block_is_found(mix, next_step, message):
    task = Described(LONGEST, next_step=next_step)
    with pytest.raises(seqarena.CheckFailed, match=message):
        check_after_training(*with_a_second_layer(made_of(mix)(WIDTH), task), task, CPU)


def test_layers_of_different_makes_are_each_checked():
    task = Described(8)
    predictor, architecture = with_a_second_layer(nn.Identity(), task)
    alike = architecture.build(architecture.fields(task.signature)(width=WIDTH), task.signature)
    assert [len(distinct(users_layers(each, CPU))) for each in (alike, predictor)] == [1, 2]
    users_layers(alike, CPU)[1].module.layer.window = 4
    assert len(distinct(users_layers(alike, CPU))) == 2


def test_a_leak_that_waits_for_a_repeated_token_is_found():
    def copy_what_followed(layer, x):
        """From wherever else the same vector stands, and not only from before."""
        same = ((x[:, :, None] - x[:, None]).abs().amax(3) < 1e-6) & ~torch.eye(x.shape[1], dtype=torch.bool)
        return same.to(x.dtype) @ ahead(x)

    with pytest.raises(seqarena.CheckFailed, match="sees the future"):
        screened(made_of(copy_what_followed), Described(40))


def test_a_run_that_is_scored_on_longer_windows_is_checked_on_them():
    layer, trained_on = leaking("dropout", "gradient", 150, LONGEST), Described(64)
    screened(layer, trained_on)
    with pytest.raises(seqarena.CheckFailed, match="output 150"):
        screened(layer, Described(300), trained_on.signature)


def test_a_leak_at_the_length_of_memory_and_stride_is_found(here, tiny_data):
    (here / "mine.py").write_text(
        "import torch\n"
        "class build(torch.nn.Identity):\n"
        "    def __init__(self, width):\n"
        "        super().__init__()\n"
        "    def forward(self, x):\n"
        "        return x.roll(-1, 1) if x.shape[1] == 128 + 96 else x\n"
    )
    with pytest.raises(seqarena.CheckFailed, match="sees the future"):
        screened("transformer-xl+mine.py:build", make_task("ptb-char", tiny_data, stateful=True))


def test_padding_counts_however_late_a_task_first_pads():
    layer, tokens = made_of(lambda layer, x: x / x.shape[1]), np.zeros((2, 8), np.int64)
    whole, padded = Batch(tokens, tokens[:, 0]), Batch(tokens, tokens[:, 0], lengths=np.array([8, 5]))
    screened(layer, Described(8, [whole] * 5))
    with pytest.raises(seqarena.CheckFailed, match="pads its batches"):
        screened(layer, Described(8, [whole] * 5 + [padded]))
