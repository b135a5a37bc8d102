"""What Li et al. (2022) claim, judged by the kept records."""

from collections.abc import Iterator
from statistics import mean

from kept_records import kept, kept_profile
from leads import leads
from markdown_tables import Claim, outcome

from seqarena.analysis.formatting import join_names
from seqarena.presets.library import published


def _speed() -> tuple[str, str]:
    points = {each["model"]: each["points"] for each in kept_profile("sgconv")["models"]}
    pairs = zip(points["sgconv"], points["s4"], strict=True)
    ratios = {own["length"]: s4["train_seconds"] / own["train_seconds"] for own, s4 in pairs}
    each = join_names(f"{ratio:.1f} at {length:,}" for length, ratio in ratios.items())
    found = f"On a CPU and at equal parameters, S4's training step takes so many times as long, by length: {each}"
    return outcome([ratio > 1 for ratio in ratios.values()]), found


def _at_a_small_size() -> Iterator[Claim]:
    for key, task in {"text": "shortened Text", "listops": "shortened ListOps"}.items():
        statement = f"At a small size, SGConv beats S4 and attention on {task}"
        yield Claim(f"a lead on {task}", statement, *leads(kept("small")[key], "sgconv", "In equal steps"))
    statement = "At a small size and on enwik8, Transformer-XL does no worse with SGConv in it"
    finding = leads(kept("small")["enwik8"], "sgconv-xl", "In equal steps")
    yield Claim("its place in a small Transformer-XL", statement, *finding)


def claims() -> Iterator[Claim]:
    text, paper = kept("sgconv-paper")["text"], published("lra-text")["values"]
    score = mean(text.scores)
    found = f"It gets {score:.2%}, against a published {paper['transformer']:.2%}. No Transformer was trained beside it"
    statement = "SGConv passes the Transformer's score on LRA Text"
    yield Claim("it passes the Transformer's score on Text", statement, outcome([score > paper["transformer"]]), found)
    found = f"It gets {score:.2%} with {text.first.parameters:,} parameters; the `paper` preset has 900,000"
    said = "Held" if score >= paper["sgconv"] else "Undecided"
    yield Claim("its score on Text", f"SGConv gets {paper['sgconv']:.2%} on LRA Text", said, found)
    yield Claim("it is faster than S4", "SGConv is faster than S4", *_speed())
    yield from _at_a_small_size()
    yield Claim(
        "a lead on all of Long Range Arena",
        "SGConv beats S4 on Long Range Arena's average, and solves Path-X",
        "Could not be tried",
        "Of the official data, only Text was at hand in full, and the paper's budgets need a GPU",
    )
    statement = "SGConv matches S4 on Speech Commands"
    yield Claim("speech", statement, "Could not be tried", "Only a subset of the clips was at hand")
    yield Claim(
        "its place in three hosts at full size",
        "At full size, SGConv can replace attention in Transformer-XL and BERT, and ConvNeXt's convolutions",
        "Could not be tried",
        "That needs WikiText-103, BERT's corpus and ImageNet, and days on GPUs",
    )
