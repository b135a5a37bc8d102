"""What Table 1 of Bai et al. (2018) claims, judged by the kept records."""

from collections.abc import Iterator
from statistics import mean

from kept_records import Entry, kept
from markdown_tables import Claim, outcome

from seqarena.analysis.formatting import join_names

SOLVED = 1e-3
"""A loss on adding or copy memory that is far below chance."""
TASKS = {
    "adding": "adding", "copy-memory": "copy memory", "smnist": "sequential MNIST", "pmnist": "permuted MNIST",
    "jsb": "JSB Chorales", "nottingham": "Nottingham",
}  # fmt: skip
Finding = tuple[str, str]
"""The outcome, and what it rests on."""


def _solves(entry: Entry) -> list[bool]:
    return [bool(each.result and each.result.metrics[each.scoring.metric] < SOLVED) for each in entry.records]


def _is_ahead(entry: Entry, of: float) -> bool:
    return entry.first.scoring.sign * (mean(entry.scores) - of) > 0


def tcn_wins_in_equal_time(entry: Entry) -> Finding:
    rivals: dict[str, list[str]] = {
        "better than": [], "worse than": [], "not detectably different from": [], "not comparable with": []
    }  # fmt: skip
    better, worse, undecided, unfair = rivals.values()
    is_refuted, unsettled = False, set[str]()
    for pair in entry.ranking.pairs:
        ahead, behind = (row.label for row in pair.best_first)
        if "tcn" not in (ahead, behind):
            continue
        rival = f"`{behind if ahead == 'tcn' else ahead}`"
        if pair.decided:
            (better if ahead == "tcn" else worse).append(rival)
            is_refuted |= behind == "tcn" and pair.conclusive
            unsettled |= set() if pair.conclusive else {f"`{behind}`"}
        elif pair.test_result.verdict == "not comparable":
            unfair.append(rival)
        else:
            undecided.append(rival)
    found = "; ".join(f"{kind} {join_names(own)}" for kind, own in rivals.items() if own)
    found += f". Not shown to have stopped improving: {join_names(sorted(unsettled))}" if unsettled else ""
    said = "Did not hold" if is_refuted else "Undecided" if unsettled or undecided or unfair else "Held"
    return said, f"In equal time, it is {found}"


def claims() -> Iterator[Claim]:
    runs = kept("tcn-paper")
    for entry in kept("equal-time").values():
        yield f"The TCN beats the LSTM, the GRU and the RNN on {TASKS[entry.task]}", *tcn_wins_in_equal_time(entry)
    scores = [f"{mean(runs[f'smnist-{model}'].scores):.2%}" for model in ("tcn", "lstm", "gru")]
    found = f"They get {join_names(scores)}, but in unequal times"
    yield "The TCN beats the LSTM and the GRU on sequential MNIST", "Undecided", found
    for task in ("smnist", "pmnist"):
        entry = runs[f"{task}-lstm"]
        beaten = _is_ahead(entry, entry.published)
        found = f"With another recipe it gets {mean(entry.scores):.1%}"
        yield f"An LSTM of that size gets only {entry.published:.1%} on {TASKS[task]}", outcome([not beaten]), found
    solved = _solves(runs["adding-lstm"])
    found = f"Its error is below {SOLVED:g} in {sum(solved)} of {len(solved)} seeds"
    yield "An LSTM stays at chance on adding at length 600", outcome([not each for each in solved]), found
    solved = [each for key in ("adding-tcn", "adding-gru", "copy-memory-tcn") for each in _solves(runs[key])]
    found = f"The loss is below {SOLVED:g} in {sum(solved)} of {len(solved)} runs"
    yield "The TCN and the GRU solve adding, and the TCN solves copy memory", outcome(solved), found
    reached = {TASKS[e.task]: _is_ahead(e, e.published) for e in runs.values() if e.first.label == "tcn"}
    short = [task for task, is_reached in reached.items() if not is_reached]
    found = f"Short on {join_names(short)}, and better on the rest" if short else "It does better on each"
    yield f"The TCN's own scores on {join_names(reached)}", outcome(list(reached.values())), found
    rest = join_names(task for task in TASKS.values() if task not in reached)
    yield f"The TCN's own scores on {rest}", "Not tried", "On these, only its runs in equal time have a record"
    yield "The recurrent models fail copy memory at length 1,000", "Not tried", "They have not been tuned or run there"
    yield (
        "The TCN leads on WikiText-103, LAMBADA, text8 and character PTB, and trails the LSTM on word PTB",
        "Could not be tried",
        "The training data of the first three was not at hand, and the paper's sizes need a GPU",
    )
