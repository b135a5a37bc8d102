"""Short ways to build tasks and models, and to call the command line."""

import json
from pathlib import Path

import numpy as np
import torch
from typer.testing import CliRunner

from seqarena import InputError
from seqarena.cli.main import app
from seqarena.core.model import Head, ModelOutput, Predictor
from seqarena.core.registry import MODELS
from seqarena.core.signature import Classes, Signature, Tokens
from seqarena.core.task import Resources
from seqarena.models.resolve import find_architecture
from seqarena.nn import RWKV7
from seqarena.runs.folder import open_run
from seqarena.runs.tensors import load_tensors
from seqarena.tasks.resolve import find_task
from seqarena.training.evaluator import Evaluator

CPU = torch.device("cpu")
EXAMPLE_LAYER = f"{Path(__file__).parents[1] / 'examples' / 'gated_convolution.py'}:build"
IN_STACK = " in the stack"
SHORT_ADDING = {"task.length": 8, "task.eval_size": 20, "train.validations": 2}
SHORT_ALGORITHM = {
    "task.length": 6,
    "task.test_lengths": [6, 9],
    "task.select_length": 8,
    "task.eval_size": 8,
    "task.valid_size": 8,
    "train.validations": 2,
    "train.batch_size": 4,
}


def suits(model, signature):
    try:
        find_architecture(model).require_suited_to(signature)
    except InputError:
        return False
    return True


SEQUENCE_MODELS = [name for name in MODELS if suits(name, Signature(Tokens(2), Classes(2), 8, causal=False))]
IMAGE_MODELS = [name for name in MODELS if name not in SEQUENCE_MODELS]
CAUSAL_MODELS = [name for name in MODELS if find_architecture(name).has_causal_form]


def make_task(name, data_dir=None, stateful=False, tokenizer=None, **fields):
    kind = find_task(name).kind
    return kind(kind.config_class(**fields), Resources(data_dir, stateful=stateful, tokenizer=tokenizer))


def make_model(name, signature, seed=0, **fields):
    """A name that ends in IN_STACK is entered as a layer, after a short convolution."""
    torch.manual_seed(seed)
    architecture = find_architecture(name.removesuffix(IN_STACK), as_layer=name.endswith(IN_STACK))
    fields = {"short_conv": 3} | fields if name.endswith(IN_STACK) else fields
    architecture.require_suited_to(signature)
    return opened(architecture.build(architecture.fields(signature)(**{"width": 12} | fields), signature))


def opened(model):
    """RWKV-7 starts with matrices of zeros, behind which no test would see anything."""
    for layer in (each for each in model.modules() if isinstance(each, RWKV7)):
        for weight in (each for each in layer.parameters() if not each.any()):
            torch.nn.init.normal_(weight, std=0.1)
    return model


def score(task, predictor, name="test", batch_size=4, limit=None):
    return Evaluator(task, predictor, CPU, batch_size).score(name, limit)


class GivenHead(Head):
    """Its hidden states are the probabilities themselves."""

    def forward(self, hidden):
        return hidden.log()

    def loss(self, hidden, targets):
        return -hidden.gather(1, targets[:, None])[:, 0].log()

    def answer(self, hidden):
        return hidden.argmax(1)


class Lookup(Predictor):
    """A bigram model: row i of `table` is the distribution that follows token i."""

    def __init__(self, table):
        super().__init__()
        self.table = torch.tensor(np.array(table), dtype=torch.float64)
        self.head = GivenHead()

    def forward(self, query, state=None):
        return ModelOutput(query.read(self.table[query.inputs % len(self.table)]))


def cli(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def cli_json(*arguments):
    result = cli(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def flags(fields):
    return [part for name, value in fields.items() for part in ("--set", f"{name}={json.dumps(value)}")]


def record_of(document):
    return open_run(document["path"]).record


def weights_of(document):
    return load_tensors(open_run(document["path"]).folder.weights)[0]


def same_weights(first, second):
    a, b = weights_of(first), weights_of(second)
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)
