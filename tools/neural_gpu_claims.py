"""What Kaiser and Sutskever (2015) claim, judged by the kept records."""

from collections.abc import Iterable, Iterator

from kept_records import Entry, hard_sets, kept, right_of, sets_by_length
from markdown_tables import Claim, outcome

from seqarena.analysis.formatting import join_names

LEARNT = 0.9
"""The share of right sums at the training length below which a failure on longer ones means nothing."""


def _right_at(entries: Iterable[Entry], length: int) -> tuple[int, int]:
    counts = [right_of(each, sets_by_length(each)[length]) for entry in entries for each in entry.records]
    return sum(right for right, _ in counts), sum(count for _, count in counts)


def _scores(entry: Entry, *lengths: int) -> str:
    return join_names("{} of {} at {:,} bits".format(*_right_at([entry], length), length) for length in lengths)


def is_faultless(entry: Entry, length: int) -> bool:
    """In every seed, and on the hard sets too."""
    counts = (right_of(each, sets_by_length(each)[length], *hard_sets(each, length)) for each in entry.records)
    return all(right == count for right, count in counts)


def _original_model(entry: Entry) -> Iterator[Claim]:
    """The paper reports its best run, so one seed can confirm it, and a few cannot refute it."""
    seeds = [Entry(entry.command, [record]) for record in entry.records]
    said = "Held" if any(is_faultless(each, 200) for each in seeds) else "Undecided"
    found = "; ".join(f"seed {each.first.spec.seed} gets {_scores(each, 20, 200)}" for each in seeds)
    claim = "The original Neural GPU adds 200 bits without an error"
    yield Claim("the original model adds 200 bits", claim, said, f"Of `neural-gpu`, {found}")
    claim, why = "The best of 729 runs of the original model is faultless at 2,000 bits", "That search needs GPUs"
    yield Claim("the original model's best of 729 runs", claim, "Could not be tried", why)


def claims() -> Iterator[Claim]:
    runs = kept("arithmetic")
    for verb, entry in (("adds", runs["add-dngpu"]), ("multiplies", runs["mul-dngpu"])):
        claim = f"Trained on 20 bits, a Neural GPU {verb} up to 2,000 bits without an error"
        found = f"`dngpu` gets {_scores(entry, 200, 2000)}"
        faultless = [is_faultless(entry, length) for length in sets_by_length(entry.first)]
        yield Claim(f"it {verb} 2,000 bits", claim, outcome(faultless) if faultless[-1] else "Did not hold", found)
    solved = {f"`{entry.task}`": is_faultless(entry, 4001) for entry in kept("bit-strings").values()}
    found = "`dngpu` gets {} of {}".format(*_right_at(kept("bit-strings").values(), 4001))
    if missed := [task for task, is_solved in solved.items() if not is_solved]:
        found += f"; it makes errors on {join_names(missed)}, there or on the hard sets"
    claim = "It copies, reverses, duplicates and sorts 4,001 symbols"
    yield Claim("it copies, reverses, duplicates and sorts", claim, outcome(list(solved.values())), found)
    entry = runs["add-lstm-attention"]
    short, long = (right / count for right, count in (_right_at([entry], 20), _right_at([entry], 100)))
    found = f"It gets {_scores(entry, 20, 25, 100)}"
    verdict = outcome([long < 1 - LEARNT]) if short >= LEARNT else "Undecided"
    claim = "An LSTM with attention learns to add 20 bits, and fails on longer sums"
    yield Claim("an LSTM fails on longer sums", claim, verdict, found)
    entry = runs["add-stack-rnn"]
    rights = [right_of(each, sets_by_length(each)[100]) for each in entry.records]
    found = f"Its seeds get {join_names(str(right) for right, _ in rights)} of {rights[0][1]} at 100 bits"
    verdict = "Held" if max(right / count for right, count in rights) >= LEARNT else "Undecided"
    yield Claim("a stack RNN adds 100 bits", "A stack-augmented RNN can add 100 bits", verdict, found)
    yield from _original_model(kept("original")["add"])
