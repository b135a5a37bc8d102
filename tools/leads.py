"""Whether one model leads its rivals as a paper says, by the verdicts on their kept records."""

from collections.abc import Collection

from kept_records import Entry
from markdown_tables import Finding

from seqarena.analysis.formatting import join_names

_OPEN = {
    "no detectable difference": "not detectably different from",
    "too few seeds to tell": "run with too few seeds to tell it from",
    "not comparable": "not comparable with",
}


def leads(entry: Entry, model: str, terms: str, but_for: Collection[str] = ()) -> Finding:
    """The rivals in `but_for` should beat it. A gap counts only once its loser has stopped improving."""
    rivals: dict[str, list[str]] = {kind: [] for kind in ("better than", "worse than", *_OPEN.values())}
    pairs = [pair for pair in entry.ranking.pairs if model in (pair.model.label, pair.rival.label)]
    if not pairs:
        raise SystemExit(f"{model} shares no table with its rivals on {entry.task}.")
    is_refuted, unsettled = False, set[str]()
    for pair in pairs:
        ahead, behind = (row.label for row in pair.best_first)
        rival = behind if ahead == model else ahead
        order = "better than" if ahead == model else "worse than"
        rivals[order if pair.decided else _OPEN[pair.test_result.verdict]].append(f"`{rival}`")
        is_refuted |= pair.conclusive and (ahead == model) == (rival in but_for)
        if pair.decided and not pair.conclusive:
            unsettled.add(f"`{behind}`")
    found = "; ".join(f"{kind} {join_names(own)}" for kind, own in rivals.items() if own)
    found += f". Not shown to have stopped improving: {join_names(sorted(unsettled))}" if unsettled else ""
    said = "Did not hold" if is_refuted else "Held" if all(pair.conclusive for pair in pairs) else "Undecided"
    return said, f"{terms}, it is {found}"
