"""The published results that a valid arena must reproduce, judged by the shipped records.

A result needs all of its pairs, so each is tested alone. The manual says what was changed after records had been read.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from markdown_tables import Finding, names, table

from seqarena.analysis.fairness.facts import state_size
from seqarena.analysis.results_table import ResultsTable
from seqarena.analysis.verdicts.pair_wording import Pair
from seqarena.analysis.verdicts.ranking import ranking_of
from seqarena.arena.columns import SOLVED, Column
from seqarena.arena.tasks import CONTROL

ATTENDING = ["attention", "hybrid"]
MATRICES = ["mamba2", "mamba3", "gla", "gated-deltanet", "gated-deltanet-neg", "deltaproduct", "rwkv7"]
CONVOLUTIONS = ["tcn", "sgconv"]
OTHERS = [*MATRICES, "lstm", *CONVOLUTIONS]
WITHOUT_A_FLIP = [*ATTENDING, "mamba2", "gla", "gated-deltanet", *CONVOLUTIONS]
HOLDS = "Holds"


def beats(scores: ResultsTable, winners: Sequence[str], losers: Sequence[str]) -> Finding:
    """It is refuted only by a pair that is decided the other way, and whose loser had stopped improving."""
    pairs = [ranking_of(scores, planned=[pair]).pairs[0] for pair in product(winners, losers)]
    open_pairs = [pair for pair in pairs if pair.test_result.verdict != "better"]
    outcome = "Does not hold" if any(pair.conclusive for pair in open_pairs) else "Undecided" if open_pairs else HOLDS
    return outcome, " ".join([f"{len(pairs) - len(open_pairs)} of {len(pairs)} pairs.", *_exceptions(open_pairs)])


def _exceptions(pairs: Sequence[Pair]) -> Iterator[str]:
    rivals: dict[tuple[str, str], list[str]] = {}
    for pair in pairs:
        words = "is behind" if pair.test_result.verdict == "worse" else "is undecided against"
        rivals.setdefault((pair.model.label, words), []).append(pair.rival.label)
    return (f"`{label}` {words} {names(some)}." for (label, words), some in rivals.items())


def _mean(scores: ResultsTable, label: str) -> float:
    return next(found.mean for row in scores.rows if row.label == label and (found := row.estimate()))


def _larger_state(recall: Column) -> Finding:
    smallest, *_, largest = sorted(MATRICES, key=lambda label: state_size(recall.row(label)) or 0)
    outcome, evidence = beats(recall.table, [largest], [smallest])
    return outcome, f"They are `{largest}` and `{smallest}`. {evidence}"


def _parity(scores: ResultsTable) -> Finding:
    outcome, evidence = beats(scores, ["gated-deltanet-neg", "lstm"], WITHOUT_A_FLIP)
    solving = [label for label in WITHOUT_A_FLIP if _mean(scores, label) >= SOLVED]
    rotation = _mean(scores, "mamba3")
    enough = "" if rotation >= SOLVED else ", so its rotation is **not** shown to be enough"
    return "Does not hold" if solving else outcome, f"{evidence} `mamba3` gets {rotation:.0%}{enough}."


def _adding(scores: ResultsTable) -> Finding:
    (outcome, _), mean = beats(scores, ["tcn"], [CONTROL]), _mean(scores, "tcn")
    improving = next(row.still_improving for row in scores.rows if row.label == "tcn")
    unsolved = "Undecided" if improving else "Does not hold"
    return outcome if mean >= SOLVED else unsolved, f"It gets {mean:.0%}{', and was still improving' * improving}."


def findings(columns: Mapping[str, Column]) -> Iterator[tuple[str, str, Finding]]:
    """Each result with its source, what is asked of the records, and what they say. `columns` are by heading."""

    def at(heading: str, rung: int) -> ResultsTable:
        return columns[heading].table.on(columns[heading].rung_sets[rung])

    yield (
        "On recall, attention and the hybrid beat every layer of fixed state (Zoology, 2312.04927)",
        "At 64 pairs, against all ten other layers",
        beats(at("recall", 64), ATTENDING, OTHERS),
    )
    yield (
        "On recall, a matrix as the state beats the LSTM and convolutions (Zoology; Based, 2402.18668)",
        "The Mambas, `gla`, the delta rules and `rwkv7`",
        beats(columns["recall"].table, MATRICES, ["lstm", *CONVOLUTIONS]),
    )
    yield (
        "A larger state recalls more pairs (Schlag et al., 2102.11174; Based)",
        "Of those seven, the largest state against the smallest",
        _larger_state(columns["recall"]),
    )
    yield (
        "On selective copying, selective layers beat time-invariant ones (Mamba, 2312.00752)",
        "Those seven against `tcn` and `sgconv`",
        beats(columns["selective copy"].table, MATRICES, CONVOLUTIONS),
    )
    yield (
        "On induction, Mamba's kin reach further beyond training than rotary attention (Mamba)",
        "The Mambas and `gated-deltanet` at 1,024, which is 16 times the training length",
        beats(at("induction", 1024), ["mamba2", "mamba3", "gated-deltanet"], ["attention"]),
    )
    yield (
        "Parity needs negative eigenvalues, a rotation or a nonlinear recurrence (Grazzi et al., 2411.12537)",
        "At 64, no layer without them solves it, and `gated-deltanet-neg` and `lstm` beat each",
        _parity(at("parity", 64)),
    )
    yield (
        "On S3 beyond training, the LSTM and DeltaProduct beat attention and diagonal layers (2404.08819; 2502.10297)",
        "At 64, against `attention`, the Mambas and `gla`",
        beats(at("word problem", 64), ["lstm", "deltaproduct"], ["attention", "mamba2", "mamba3", "gla"]),
    )
    yield (
        "A TCN whose field covers the input solves adding at 600 (Bai et al., 1803.01271)",
        f"{SOLVED:.0%} or more there, and better than the control",
        _adding(at("adding", 600)),
    )
    yield (
        "On text, the hybrid, attention, Mamba-2 and Gated DeltaNet beat a long convolution and the LSTM (2405.04517)",
        "Against `sgconv` and `lstm`",
        beats(columns["real text"].table, [*ATTENDING, "mamba2", "gated-deltanet"], ["sgconv", "lstm"]),
    )
    yield (
        "On the tokens of text that need recall, attention and the hybrid lead (Zoology; 2412.06464)",
        "Against all ten other layers",
        beats(columns["recall tokens"].table, ATTENDING, OTHERS),
    )


def section(columns: Sequence[Column]) -> str:
    found = list(findings({column.heading: column for column in columns}))
    rows = ([claim, asked, f"**{outcome}.** {evidence}"] for claim, asked, (outcome, evidence) in found)
    count = sum(outcome == HOLDS for *_, (outcome, _) in found)
    return f"**{count} of the {len(found)} hold.**\n\n" + table(
        ["Published result (arXiv)", "Asked here", "Found"], rows
    )
