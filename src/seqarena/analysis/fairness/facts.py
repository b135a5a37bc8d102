"""What a row's records say of its cost and its conditions."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from seqarena.analysis.formatting import pluralise
from seqarena.analysis.row import Row
from seqarena.core.overrides import parse_assignments, parse_size

_ADJUSTABLE_REACH = ("tcn", "transformer-xl")  # that of any other layer is its nature


def parameters_without_embeddings(row: Row) -> int | None:
    embeddings = row.first.embedding_parameters
    return row.first.non_embedding_parameters or (None if embeddings is None else row.first.parameters - embeddings)


def sizes(rows: Sequence[Row]) -> tuple[list[int], str]:
    """Each one's, and what they count: embeddings are left out only if all were sized without them."""
    if all(row.first.non_embedding_parameters for row in rows):
        return [row.first.counted_parameters for row in rows], "parameters without embeddings"
    return [row.first.parameters for row in rows], "parameters"


def state_size(row: Row) -> int | None:
    """In bytes; the largest, should the seeds differ."""
    return max((record.state_bytes for record in row.records if record.state_bytes is not None), default=None)


def training_seconds(row: Row) -> float | None:
    """None for the arena's shipped records, which keep no times."""
    seconds = [record.cost.train_seconds for record in row.records if record.result and record.history]
    return fmean(seconds) if any(seconds) else None


def steps(row: Row) -> int:
    """The mean, since a budget in seconds gives each seed its own."""
    first = row.first
    if first.status == "done" and not first.history and first.trained_as is None:
        return 0
    if finished := [record.steps or 0 for record in row.records if record.result]:
        return round(fmean(finished))
    return first.training.train.get("steps") or 0


def targets(row: Row) -> int | None:
    """How many training has scored."""
    seen = [record.cost.train_targets for record in row.records if record.result and record.selected_step]
    return (round(fmean(seen)) or None) if seen else None


def trials(row: Row) -> int:
    return len(row.tuning.trials) if row.tuning else 0


def search(row: Row) -> str:
    """Equal for equal searches. That of the rate takes as many trials as the scores call for."""
    if row.tuning is None:
        return "a search of the learning rate at the smallest sizes" if row.carries_rate else "no search"
    return "a search of the learning rate" if row.tuning.kind == "rate" else pluralise(trials(row), "trial")


def context(row: Row) -> str | None:
    return ", ".join(f"{name} {value}" for name, value in row.first.scoring.context.items()) or None


def initial_weights(row: Row) -> str | None:
    """Where its weights came from. Older records name a hub model only as the model."""
    name = row.first.spec.model.name
    return row.first.pretrained or row.first.training.started_from or (name if name.startswith("hf:") else None)


def training_data(row: Row) -> str | None:
    data = row.first.training.data.get("train")
    return None if data is None else data.fingerprint[:8]


def falls_short(row: Row) -> bool:
    """Whether it cannot see as far as the task needs."""
    field, reach = row.first.receptive_field, row.first.scoring.reach
    return field is not None and reach is not None and field < reach


def was_left_short(row: Row) -> bool:
    """Whether it falls short although seqarena could have given it the reach."""
    return falls_short(row) and row.first.is_built_in and row.first.spec.model.name in _ADJUSTABLE_REACH


def asked(row: Row) -> dict[str, Any]:
    """What the user chose for it, with text read as the command line reads it."""

    def read(name: str, value: Any) -> Any:
        if name == "params":
            return parse_size(value)
        return parse_assignments([f"a={value}"]).get("a", value) if isinstance(value, str) and value.strip() else value

    return {name: read(name, value) for name, value in row.first.setup.asked.items()}
