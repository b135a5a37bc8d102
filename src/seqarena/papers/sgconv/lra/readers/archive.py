"""Any part of Long Range Arena's archive, by its name in the catalogue."""

from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.common.examples import Examples
from seqarena.papers.sgconv.lra.readers.listops import load_listops
from seqarena.papers.sgconv.lra.readers.pathfinder import load_pathfinder
from seqarena.papers.sgconv.lra.readers.retrieval import load_pairs


def load_part(store: DataStore, part: str) -> Examples:
    task, _, split = part.partition("/")
    if split:
        return (load_listops if task == "listops" else load_pairs)(store, split)
    side, _, dashes = part.removeprefix("pathfinder").partition("-")
    return load_pathfinder(store, int(side), int(dashes or 14))
