"""`predict`."""

import math
import os

from seqarena.api.documents import Document
from seqarena.core.errors import InputError
from seqarena.core.registry import PRETRAINED_PREFIX
from seqarena.study.request import MAX_SEED, Location, Model, Scope, require_range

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
    device: str | None = None,
) -> Document:
    """The `answer` of a finished run, or of "hf:NAME", to an input of one's own. A built-in task needs no data.

    For text and music, `continue_` more elements are generated one at a time as the `continuation`: sampled from
    the model at `temperature` 1, the default, and the likeliest each time at 0.
    """
    require_range("--continue", continue_, 0, MAX_CONTINUATION)
    require_range("--seed", seed, 0, MAX_SEED)
    if temperature is not None and not (continue_ and 0 <= temperature < math.inf):
        raise InputError("--temperature is a number from 0 up, and applies only with --continue N.")
    if len(input) > MAX_INPUT_CHARACTERS:
        raise InputError(f"The input has {len(input):,} characters, and the limit is {MAX_INPUT_CHARACTERS:,}.")

    from seqarena.study import prediction
    from seqarena.study.rescoring import open_trained

    name = os.fspath(run)
    task = "lambada-openai" if name.startswith(PRETRAINED_PREFIX) else None  # any text task reads and spells alike
    with open_trained(name, task, [], Scope(), model, device) as trained:
        return prediction.predict(trained, input, continue_, 1.0 if temperature is None else temperature, seed)
