"""`report --models`: which entrants are shown, in which order and under which names."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from seqarena.analysis.formatting import join_names
from seqarena.analysis.results_table import ResultsTable
from seqarena.analysis.row import Row
from seqarena.utils.errors import InputError, unknown_name

Selection = str | Sequence[str] | Mapping[str, str]
_EXTERNAL = " (external)"


def select(tables: Sequence[ResultsTable], selection: Selection) -> tuple[list[ResultsTable], list[str]]:
    """The tables that hold one of the chosen, where the others stay as `hidden`; and the new labels, in order."""
    known = {name: None for table in tables for row in table.rows_as_entered for name in (row.first.label, row.label)}
    chosen = list(_entries(selection, known))
    if not chosen:
        raise InputError(f"--models names no model. Leave it out, or choose from: {', '.join(known)}.")
    for name, model in chosen:
        if model not in known:
            raise unknown_name("model", model, known, "To rename one, write NEW=OLD.")
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"The new name of {model} must be a text, and not empty. Write NEW={model}.")
    rows = [row for table in tables for row in table.rows_as_entered]
    labels = [_renamed(row, name, model) for name, model in chosen for row in _called(model, rows)]
    return [shown for table in tables if (shown := _selected(table, chosen))], list(dict.fromkeys(labels))


def about_hidden(everything: Sequence[ResultsTable], shown: Sequence[ResultsTable]) -> str | None:
    kept = {table.id for table in shown}
    rows = [row for table in shown for row in table.hidden]
    rows += [row for table in everything if table.id not in kept for row in table.rows]
    if not rows:
        return None
    return (
        f"--models leaves out {join_names(sorted({row.label for row in rows}))}. Ranks and bold are among the "
        "models shown, but each p-value is still corrected for the pairs of all the models that ran."
    )


def _entries(selection: Selection, known: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each new name and stored name. A stored name may itself hold a comma or an equals sign."""

    def read(text: str) -> tuple[str, str] | None:
        splits = [(text, text), *((text[:at], text[at + 1 :]) for at, each in enumerate(text) if each == "=")]
        return next(((new.strip(), old.strip()) for new, old in splits if old.strip() in known), None)

    if isinstance(selection, Mapping):
        yield from ((new, str(old)) for new, old in selection.items())
        return
    for given in map(str, [selection] if isinstance(selection, str) else selection):
        whole = read(given)
        for text in [given] if whole and ("," not in whole[0] or whole[0] == whole[1]) else given.split(","):
            if text.strip():
                yield read(text) or (text, text.rpartition("=")[2].strip())


def _selected(table: ResultsTable, chosen: Sequence[tuple[str, str]]) -> ResultsTable | None:
    names: dict[str, str] = {}
    for name, model in chosen:
        for row in _called(model, table.rows_as_entered):
            if row.label in names:
                raise InputError(f"--models names {row.label} twice. Name each model once.")
            names[row.label] = _renamed(row, name, model)
    labels = Counter([*names.values(), *(row.label for row in table.rows if row.label not in names)])
    if shared := [label for label, count in labels.items() if count > 1]:
        raise InputError(f"Two models on {table.task} would be called {shared[0]}. Give each its own name.")
    return table.showing(names) if names else None


def _called(model: str, rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if model in (row.label, row.first.label)]


def _renamed(row: Row, name: str, model: str) -> str:
    """What tells it from others of its stored name stays, and so does the mark of outside predictions."""
    label = name + row.label.removeprefix(model)
    return label + _EXTERNAL * (row.first.external and _EXTERNAL not in label)
