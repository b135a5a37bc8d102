"""`predict` and `load`."""

import math
import os
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated

from seqarena.api.documents import Document
from seqarena.core.registry import PRETRAINED_PREFIX
from seqarena.models.lineup import plain
from seqarena.plugins.dependencies import imports_restored
from seqarena.study import options
from seqarena.study.options import Flag, Location, positional
from seqarena.study.request import MAX_SEED, EvalRequest
from seqarena.utils.errors import InputError, require_range

if TYPE_CHECKING:
    from seqarena.study.trained.evaluation import Trained
    from seqarena.study.trained.language_model import LanguageModel, Tokenizer

MAX_CONTINUATION = 100_000
MAX_INPUT_CHARACTERS = 1_000_000


@imports_restored()
def predict(
    run: Annotated[Location, positional("A run's folder, or a pretrained model as hf:NAME.")],
    input: Annotated[str, Flag("X", "In the form that `seqarena info TASK` gives.")],
    *,
    continue_: Annotated[int, Flag("N", "Generate N more words, characters or frames.")] = 0,
    temperature: Annotated[float | None, Flag("T", "1, the default, samples; 0 takes the likeliest.")] = None,
    seed: Annotated[int, Flag("N", "Decides the sample.")] = 0,
    model: options.OwnModel = None,
    task: Annotated[options.Task | None, Flag("FILE:NAME", "The run's own task, if moved or new to you.")] = None,
    device: options.Device = None,
) -> Document:
    """Give a trained model's answer to your own input, or continue a text or a piece of music.

    For text and music, `continue_` more elements are generated one at a time as the `continuation`: sampled from
    the model at `temperature` 1, the default, and the likeliest each time at 0. `model` and `task` name the
    run's own layer and task, if they have moved or you have not run them before. A built-in task needs no data, and
    nor does a run on subwords.
    """
    require_range("--continue", continue_, 0, MAX_CONTINUATION)
    require_range("--seed", seed, 0, MAX_SEED)
    if temperature is not None and not (continue_ and 0 <= temperature < math.inf):
        raise InputError("--temperature is a number from 0 up, and applies only with --continue N.")
    if len(input) > MAX_INPUT_CHARACTERS:
        raise InputError(f"The input has {len(input):,} characters, and the limit is {MAX_INPUT_CHARACTERS:,}.")

    from seqarena.study.trained import prediction

    with _opened(run, model, task, device) as trained:
        return prediction.predict(trained, input, continue_, 1.0 if temperature is None else temperature, seed)


@imports_restored()
def load(
    run: Location, *, model: options.OwnModel = None, task: options.Task | None = None, device: options.Device = None
) -> "tuple[LanguageModel, Tokenizer | None]":
    """Load a run on running text as a PyTorch module in evaluation mode, and its tokeniser.

    The module maps token ids of shape (batch, length) to logits of shape (batch, length, vocabulary), and its `window`
    is the length at which it was trained. The tokeniser has `encode`, `decode`, `vocab_size`, `bos_token_id` and
    `eos_token_id`, and is None for a run on ids of no known tokeniser. `model` and `task` are as for `predict`.
    """
    from seqarena.study.trained.language_model import language_model

    with _opened(run, model, task, device) as trained:
        return language_model(trained)


def _opened(
    run: Location, model: options.OwnModel, task: options.Task | None, device: options.Device
) -> "AbstractContextManager[Trained]":
    from seqarena.study.trained.evaluation import open_trained

    name = os.fspath(run)
    if name.startswith(PRETRAINED_PREFIX):
        task = task or "lambada-openai"  # any text task reads and spells alike
    return open_trained(name, EvalRequest(plain(task), model=model, device=device), may_take_mps=False, scores=False)
