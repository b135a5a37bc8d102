"""`seqarena data`: what is on disk, fetching it, and checking it."""

from typing import Annotated, Any

from seqarena.study import options
from seqarena.study.options import positional
from seqarena.utils.errors import InputError, unknown_name

_ACTIONS = ("status", "fetch", "verify")


def data(
    action: Annotated[str, positional("status (what is here), fetch (download) or verify (read and count).")],
    name: Annotated[str | None, positional("A data set, or a task that reads it. Default: all.")] = None,
    *,
    data_dir: options.DataDir = None,
) -> list[dict[str, Any]]:
    """See, download or verify one data set, or all.

    `status` looks at file names only, `fetch` downloads what is missing, and `verify` reads everything through.
    `ok` is false only where `verify` finds a file that it cannot read, or misses part of a data set that was named.
    """
    # Slow to import, and every command imports this file.
    from seqarena.datasets import inventory, verification
    from seqarena.datasets.catalog import CATALOGUE, look_up
    from seqarena.datasets.store import DataStore

    if action not in _ACTIONS:
        raise unknown_name("action", action, _ACTIONS)
    if action == "fetch" and name is None:
        sizes = (f"{key} ({inventory.describe_download(entry, entry.needed(''))})" for key, entry in CATALOGUE.items())
        raise InputError(f"Name the data set to fetch, since together they take many gigabytes: {', '.join(sizes)}.")
    store = DataStore(data_dir)
    rows = []
    for data_set, prefix in [(entry, "") for entry in CATALOGUE.values()] if name is None else [look_up(name)]:
        parts = data_set.needed(prefix)
        if action == "fetch":
            inventory.fetch(store, data_set, parts)
        if action == "verify":
            reports = verification.verify(store, data_set, parts)
        else:
            reports = {part: inventory.status(store, data_set, part) for part in parts}
        failures = {"damaged", "unread"} | ({"absent"} if action == "verify" and name is not None else set())
        rows.append(
            inventory.summary(data_set, reports, ok=not any(report.state in failures for report in reports.values()))
        )
    return rows
