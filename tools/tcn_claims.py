"""What Table 1 of Bai et al. (2018) claims, judged by the kept records."""

from collections.abc import Iterator
from statistics import mean

from kept_records import Entry, kept
from leads import leads
from markdown_tables import Claim, Finding, outcome

from seqarena.analysis.formatting import join_names
from seqarena.runs.outcome import number

SOLVED = 1e-3
"""A loss on adding or copy memory that is far below chance."""
TASKS = {
    "adding": "adding", "copy-memory": "copy memory", "smnist": "sequential MNIST", "pmnist": "permuted MNIST",
    "jsb": "JSB Chorales", "nottingham": "Nottingham",
}  # fmt: skip


def _solves(entry: Entry) -> list[bool]:
    return [bool(each.result and each.result.metrics[each.scoring.metric] < SOLVED) for each in entry.records]


def _is_ahead(entry: Entry, of: float) -> bool:
    return entry.first.scoring.sign * (mean(entry.scores) - of) > 0


def reaches_its_figure(entry: Entry) -> Finding:
    """A run that is short of it refutes nothing while it is still improving."""
    is_reached, improving = _is_ahead(entry, entry.published), entry.still_improving
    found = f"It gets {number(mean(entry.scores))}" + ", and was still improving" * (improving and not is_reached)
    return "Held" if is_reached else "Undecided" if improving else "Did not hold", found


def fails_copy_memory(entry: Entry) -> Finding:
    recalled = join_names(f"{each.result.metrics['recall_accuracy']:.0%}" for each in entry.records if each.result)
    found = f"It recalls {recalled} of the digits, where guessing gives 12.5%"
    if any(_solves(entry)):
        return "Did not hold", found
    return ("Undecided", f"{found}, and was still improving") if entry.still_improving else ("Held", found)


def _lead(entry: Entry, terms: str) -> Claim:
    labels = {each.label for each in entry.records}
    rivals = [f"the {model.upper()}" for model in ("lstm", "gru", "rnn") if model in labels]
    task, over = TASKS[entry.task], f" over {rivals[0]}" * (len(rivals) == 1)
    statement = f"The TCN beats {join_names(rivals)} on {task}"
    return Claim(f"a lead{over} on {task}", statement, *leads(entry, "tcn", terms))


def _penn_treebank(unit: str, prefix: str, score: str, size: str) -> tuple[list[Claim], Entry]:
    """The claims of each model's score, and all their runs together."""
    runs, found = [entry for key, entry in kept("language").items() if key.startswith(prefix)], []
    for model, entry in ((each.first.label.upper(), each) for each in runs):
        statement = f"The {model} gets {score.format(entry.published)} on {unit} PTB, with {size} parameters"
        said, why = reaches_its_figure(entry)
        said = said if said == "Held" else "Undecided"  # a smaller model refutes nothing
        why += f". It has {entry.first.parameters / 1e6:.2g}M"
        found.append(Claim(f"the {model}'s score on {unit} PTB", statement, said, why))
    return found, Entry("", [record for entry in runs for record in entry.records])


def _language() -> Iterator[Claim]:
    scores, runs = _penn_treebank("word", "word", "a perplexity of {:g}", "13M")
    yield from scores
    statement = "On word PTB, the TCN beats the GRU and trails the LSTM"
    yield Claim("the order on word PTB", statement, *leads(runs, "tcn", "In equal steps", but_for=["lstm"]))
    scores, runs = _penn_treebank("character", "char", "{:g} bits", "3M")
    yield from scores
    statement = "The TCN beats the LSTM and the GRU on character PTB"
    yield Claim("a lead on character PTB", statement, *leads(runs, "tcn", "In equal steps"))
    yield Claim(
        "a lead on WikiText-103, LAMBADA and text8",
        "The TCN leads on WikiText-103, LAMBADA and text8",
        "Could not be tried",
        "Their training data was not at hand, and the paper's sizes need a GPU",
    )


def claims() -> Iterator[Claim]:
    runs = kept("tcn-paper")
    for entry in kept("equal-terms").values():
        yield _lead(entry, "In equal time" if entry.first.spec.train["seconds"] else "In equal steps")
    entry = Entry("", [record for each in runs.values() if each.task == "smnist" for record in each.records])
    yield _lead(entry, "With a recipe for each")
    for task in ("smnist", "pmnist"):
        entry = runs[f"{task}-lstm"]
        statement = f"An LSTM of that size gets only {entry.published:.1%} on {TASKS[task]}"
        said, found = outcome([not _is_ahead(entry, entry.published)]), f"{mean(entry.scores):.1%}"
        yield Claim(f"a weak LSTM on {TASKS[task]}", statement, said, f"With another recipe it gets {found}")
    solved = _solves(runs["adding-lstm"])
    found = f"Its error is below {SOLVED:g} in {sum(solved)} of {len(solved)} seeds"
    statement = "An LSTM stays at chance on adding at length 600"
    yield Claim("the LSTM fails adding", statement, outcome([not each for each in solved]), found)
    solved = [each for key in ("adding-tcn", "adding-gru", "copy-memory-tcn") for each in _solves(runs[key])]
    found = f"The loss is below {SOLVED:g} in {sum(solved)} of {len(solved)} runs"
    statement = "The TCN and the GRU solve adding, and the TCN solves copy memory"
    yield Claim("the TCN solves adding and copy memory", statement, outcome(solved), found)
    for model in ("LSTM", "GRU"):
        finding = fails_copy_memory(runs[f"copy-memory-{model.lower()}"])
        yield Claim(f"the {model} fails copy memory", f"The {model} fails copy memory at length 1,000", *finding)
    for entry in (each for each in runs.values() if each.first.label == "tcn"):
        statement = f"The TCN gets {entry.published:g} on {TASKS[entry.task]}"
        yield Claim(f"its score on {TASKS[entry.task]}", statement, *reaches_its_figure(entry))
    yield from _language()
