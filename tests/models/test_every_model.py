"""What must hold of every model in the registry, and of a user's layer."""

import copy

import numpy as np
import pytest
import torch
from support import CAUSAL_MODELS, CPU, EXAMPLE_LAYER, IN_STACK, SEQUENCE_MODELS, make_model
from torch.testing import assert_close

from seqarena import InputError, nn
from seqarena.core.batch import Batch, pad_rows
from seqarena.core.model import ModelInput
from seqarena.core.registry import LAYERS, MODELS, load
from seqarena.core.signature import Classes, Signature, Tokens
from seqarena.models.resolve import find_architecture
from seqarena.runs.tensors import load_tensors, save_tensors

NEXT_STEP = Signature(Tokens(11), Tokens(11), 40, next_step=True)
WHOLE = Signature(Tokens(11), Classes(3), 40, causal=False)
STACKED = [name + IN_STACK for name in (*LAYERS, "tcn+lstm")]
EVERY = [*SEQUENCE_MODELS, *STACKED, pytest.param(EXAMPLE_LAYER, id="plug-in")]
NEVER_CAUSAL = [name for name in SEQUENCE_MODELS if name not in CAUSAL_MODELS]
CAUSAL = [name for name in EVERY if name not in NEVER_CAUSAL]
STEPPING = [name for name in (*CAUSAL_MODELS, *STACKED) if make_model(name, NEXT_STEP).steps]
FORMS = [
    pytest.param(getattr(name, "values", [name])[0], signature, id=f"{getattr(name, 'id', name)}-{form}")
    for form, signature, names in (("causal", NEXT_STEP, CAUSAL), ("bidirectional", WHOLE, EVERY))
    for name in names
]


def tokens(*shape, seed=0):
    return np.random.default_rng(seed).integers(11, size=shape)


def query(inputs, lengths=None, teacher=None, continues=None):
    scored = (
        np.arange(inputs.shape[1]) < (np.full(len(inputs), inputs.shape[1]) if lengths is None else lengths)[:, None]
    )
    return ModelInput.of(Batch(inputs, np.empty(0), scored, lengths, continues), CPU, teacher)


def outputs(model, inputs, **options):
    torch.manual_seed(1)
    return model.head(model(query(inputs, **options)).hidden)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", CAUSAL)
def test_later_inputs_leave_earlier_outputs_alone(name, training):
    model, inputs = make_model(name, NEXT_STEP, dropout=0.2).double().train(training), tokens(2, 20)
    changed = np.concatenate([inputs[:, :9], (inputs[:, 9:] + 1) % 11], axis=1)
    before, after = (outputs(model, each).view(2, 20, -1) for each in (inputs, changed))
    assert_close(before[:, :9], after[:, :9], rtol=0, atol=1e-12)
    assert not torch.allclose(before[:, 9], after[:, 9])


@pytest.mark.parametrize("name", NEVER_CAUSAL)
def test_a_model_that_sees_everything_is_refused_on_next_step_tasks(name):
    with pytest.raises(InputError, match=r"sees the future|algorithmic tasks only"):
        make_model(name, NEXT_STEP)


@pytest.mark.parametrize("name", [name for name in EVERY if "identity" not in str(name)])
def test_the_bidirectional_form_sees_both_ends(name):
    model, inputs = make_model(name, WHOLE).double().eval(), tokens(1, 5)
    for moved, watched in ((4, 0), (0, 4)):
        changed = inputs.copy()
        changed[0, moved] = (changed[0, moved] + 1) % 11
        assert (outputs(model, inputs)[watched] - outputs(model, changed)[watched]).abs().max() > 1e-13


@pytest.mark.parametrize(("name", "signature"), FORMS)
def test_padding_and_neighbours_change_nothing(name, signature):
    model, rows = make_model(name, signature).double().eval(), [tokens(n, seed=n) for n in (7, 1, 13)]
    inputs, lengths = pad_rows(rows)
    inputs[0, 7:] = 5  # whatever lies in the padding
    assert_close(outputs(model, inputs, lengths=lengths), torch.cat([outputs(model, row[None]) for row in rows]))


@pytest.mark.parametrize(("name", "signature"), FORMS)
def test_reading_a_few_positions_gives_the_same_values(name, signature):
    model, inputs = make_model(name, signature).double().eval(), tokens(3, 17)
    whole = outputs(model, inputs).view(3, 17, -1)
    for scored in (None, (np.arange(17) >= 12) & (tokens(3, 17) > 2)):
        batch = Batch(inputs, np.empty(0), scored)
        assert_close(model.head(model(ModelInput.of(batch, CPU)).hidden), whole[batch.places])


@pytest.mark.parametrize(("name", "signature"), FORMS)
def test_evaluation_never_uses_the_targets(name, signature):
    model, inputs = make_model(name, signature).eval(), tokens(2, 6)
    taught = [outputs(model, inputs, teacher=torch.full((12,), symbol)) for symbol in (0, 2)]
    assert torch.equal(*taught)


@pytest.mark.parametrize(("name", "signature"), FORMS)
def test_survives_copying_and_saving_after_a_step(name, signature, tmp_path):
    model, inputs = make_model(name, signature, dropout=0.1), tokens(2, 9)
    outputs(model, inputs).sum().backward()
    save_tensors(tmp_path / "weights", model.state_dict(), {})
    loaded = make_model(name, signature, seed=5, dropout=0.1)
    loaded.load_state_dict(load_tensors(tmp_path / "weights")[0])
    for twin in (copy.deepcopy(model), loaded):
        assert torch.equal(outputs(twin.eval(), inputs), outputs(model.eval(), inputs))


@pytest.mark.parametrize(("name", "signature"), FORMS)
def test_every_parameter_gets_a_gradient(name, signature):
    model, targets = make_model(name, signature), torch.arange(80) % 3
    model.head.loss(model(query(tokens(2, 40), teacher=targets)).hidden, targets).sum().backward()
    assert [key for key, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize(("name", "signature"), FORMS)
def test_dropout_acts_in_training_only(name, signature):
    model, plain, inputs = make_model(name, signature, dropout=0.5), make_model(name, signature), tokens(2, 9)
    assert not torch.allclose(outputs(model, inputs), outputs(plain, inputs))
    assert torch.equal(outputs(model.eval(), inputs), outputs(plain.eval(), inputs))


@pytest.mark.parametrize("name", [name for name in MODELS if find_architecture(name).stateful])
def test_carried_state_equals_the_whole_sequence_and_resets_by_row(name):
    model, inputs = make_model(name, NEXT_STEP, layers=2).double().eval(), tokens(2, 50)
    whole = model(query(inputs)).hidden.view(2, 50, -1)
    for size in (1, 7):
        state, pieces = None, []
        for start in range(0, 50, size):
            features = model(query(inputs[:, start : start + size]), state)
            state = features.state
            pieces.append(features.hidden.view(2, -1, 12))
        assert_close(torch.cat(pieces, dim=1), whole)
    again = model(query(inputs, continues=np.array([False, True])), state).hidden.view(2, 50, -1)
    assert_close(again[0], whole[0])
    assert not torch.allclose(again[1], whole[1])


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_public_and_steps_in_the_stack_if_it_has_the_method(name):
    layer = load(LAYERS[name])
    assert layer.__name__ in dir(nn)
    assert getattr(nn, layer.__name__) is layer
    assert (name + IN_STACK in STEPPING) == hasattr(layer, "step")


@pytest.mark.parametrize("size", [1, 7, 90])
@pytest.mark.parametrize("name", STEPPING)
@pytest.mark.slow
def test_stepping_equals_the_parallel_form_past_the_training_length(name, size):
    model, inputs, state, pieces = make_model(name, NEXT_STEP).double().eval(), tokens(2, 90), None, []
    for start in range(0, 90, size):
        features = model.step(query(inputs[:, start : start + size]), state)
        state = features.state
        pieces.append(features.hidden.view(2, -1, 12))
    assert_close(torch.cat(pieces, dim=1), model(query(inputs)).hidden.view(2, 90, -1))


@pytest.mark.parametrize("prenorm", [False, True])
@pytest.mark.parametrize("pooling", ["mean", "last", "ends"])
def test_padding_stays_out_of_batch_statistics(prenorm, pooling):
    signature, lengths = Signature(Tokens(11), Classes(3), 40, causal=False, pooled=True), np.array([9, 4, 6])
    model = make_model("sgconv", signature, norm="batch", prenorm=prenorm, pooling=pooling).double()
    tight, loose = (Batch(tokens(3, 20)[:, :size], np.empty(0), lengths=lengths) for size in (9, 20))
    assert_close(model(ModelInput.of(tight, CPU)).hidden, model(ModelInput.of(loose, CPU)).hidden)
