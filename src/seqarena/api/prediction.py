"""`predict`."""

import math
import os
from collections.abc import Callable
from typing import Any

from seqarena.api.documents import Document
from seqarena.core.registry import PRETRAINED_PREFIX
from seqarena.experiment.request import MAX_SEED, EvalConfig, Location, Model, require_range
from seqarena.utils.errors import InputError

MAX_CONTINUATION = 100_000
MAX_INPUT_CHARACTERS = 1_000_000


def predict(
    run: Location,
    input: str,
    *,
    continue_: int = 0,
    temperature: float | None = None,
    seed: int = 0,
    model: Model | None = None,
    task: Location | Callable[..., Any] | None = None,
    device: str | None = None,
) -> Document:
    """The `answer` of a finished run, or of "hf:NAME", to an input of one's own. A built-in task needs no data.

    For text and music, `continue_` more elements are generated one at a time as the `continuation`: sampled from
    the model at `temperature` 1, the default, and the likeliest each time at 0. `model` and `task` name the
    run's own layer and task, if they have moved or you have not run them before.
    """
    require_range("--continue", continue_, 0, MAX_CONTINUATION)
    require_range("--seed", seed, 0, MAX_SEED)
    if temperature is not None and not (continue_ and 0 <= temperature < math.inf):
        raise InputError("--temperature is a number from 0 up, and applies only with --continue N.")
    if len(input) > MAX_INPUT_CHARACTERS:
        raise InputError(f"The input has {len(input):,} characters, and the limit is {MAX_INPUT_CHARACTERS:,}.")

    from seqarena.inference import prediction
    from seqarena.inference.evaluation import open_trained

    name = os.fspath(run)
    if name.startswith(PRETRAINED_PREFIX):
        task = task or "lambada-openai"  # any text task reads and spells alike
    task = os.fspath(task) if isinstance(task, os.PathLike) else task
    with open_trained(name, task, [], EvalConfig(), model, device) as trained:
        return prediction.predict(trained, input, continue_, 1.0 if temperature is None else temperature, seed)
