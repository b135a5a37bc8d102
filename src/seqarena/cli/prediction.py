"""The command that asks a trained model."""

from typing import Annotated

from typer import Argument, Option

import seqarena
from seqarena.cli import options
from seqarena.cli.output import answer
from seqarena.reporting.console import say


def predict(
    run: Annotated[str, Argument(help="A run's folder, or a pretrained model as hf:NAME.")],
    text: Annotated[str, Option("--input", metavar="X", help="In the form that `seqarena info TASK` gives.")],
    count: Annotated[int, Option("--continue", metavar="N", help="Generate N more words, characters or frames.")] = 0,
    temperature: Annotated[
        float | None, Option(metavar="T", help="1 samples from the model (the default); 0 takes the likeliest.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Decides the sample.")] = 0,
    model: options.MovedModel = None,
    task: Annotated[
        str | None, Option(metavar="FILE:NAME", help="The run's own task, if it has moved or is new to you.")
    ] = None,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Show a trained model's answer to your own input, or continue a text or a piece of music."""
    document = answer(
        lambda: seqarena.predict(
            run, text, continue_=count, temperature=temperature, seed=seed, model=model, task=task, device=device
        ),
        json,
    )
    if json:
        return
    if document["note"]:
        say(document["note"])
    if "continuation" in document:
        say(text + document["continuation"])
        return
    say(f"answer:   {_visible(document['answer'])}")
    if document["expected"] is not None:
        say(f"expected: {document['expected']}")
    if "probabilities" in document:
        say("likeliest: " + ", ".join(f"{_visible(k)} {p:.1%}" for k, p in document["probabilities"].items()))


def _visible(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return str(value).strip() or repr(value)
