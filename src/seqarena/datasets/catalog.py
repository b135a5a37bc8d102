"""Every data set: its files, sources, official counts, licence and citation."""

from seqarena.core.registry import DATA_SETS, load
from seqarena.datasets.entry import DataSet
from seqarena.utils.errors import unknown_name

CATALOGUE: dict[str, DataSet] = {data_set.name: data_set for data_set in map(load, DATA_SETS)}


def look_up(name: str) -> tuple[DataSet, str]:
    """The data set behind its own name or a task's, and the prefix of the parts that are meant."""
    known = {data_set.name: (data_set, "") for data_set in CATALOGUE.values()}
    known |= {data_set.folder: (data_set, "") for data_set in CATALOGUE.values() if data_set.folder not in known}
    known |= {task: (data_set, prefix) for data_set in CATALOGUE.values() for task, prefix in data_set.tasks.items()}
    if name not in known:
        raise unknown_name("data set", name, sorted(known), "Generated tasks need no data.")
    return known[name]
