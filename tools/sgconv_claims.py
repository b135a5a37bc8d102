"""What Li et al. (2022) claim, judged by the kept records."""

from collections.abc import Iterator
from statistics import mean

from kept_records import kept
from markdown_tables import Claim, outcome

from seqarena.presets.library import published


def claims() -> Iterator[Claim]:
    text, paper = kept("sgconv-paper")["text"], published("lra-text")["values"]
    score = mean(text.scores)
    found = f"It gets {score:.2%}, against a published {paper['transformer']:.2%}. No Transformer was trained beside it"
    yield "SGConv passes the Transformer's score on LRA Text", outcome([score > paper["transformer"]]), found
    found = f"It gets {score:.2%} with {text.first.parameters:,} parameters; the `paper` preset has 900,000"
    yield f"SGConv gets {paper['sgconv']:.2%} on LRA Text", "Held" if score >= paper["sgconv"] else "Not reached", found
    yield (
        "SGConv beats S4 on Long Range Arena's average, and solves Path-X",
        "Could not be tried",
        "Of the official data, only Text was at hand in full, and the paper's budgets need a GPU",
    )
    yield "SGConv matches S4 on Speech Commands", "Could not be tried", "Only a subset of the clips was at hand"
    yield (
        "SGConv can stand in for attention in Transformer-XL and BERT, and for the convolutions of ConvNeXt",
        "Could not be tried",
        "That needs WikiText-103, BERT's corpus and ImageNet, and days on GPUs",
    )
    yield "SGConv is faster than S4", "Not tried", "`seqarena profile --models sgconv,s4` measures it on your machine"
