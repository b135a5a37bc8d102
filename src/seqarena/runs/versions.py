"""Tells the versions of a model's code apart, and which is the newest, from records alone."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from seqarena.core.registry import PRETRAINED_PREFIX
from seqarena.runs.alignment import aligned
from seqarena.runs.folder import RECORD, StoredRun, open_run, slug
from seqarena.runs.record import RunRecord
from seqarena.utils.errors import InputError

_NAMELESS = ("<lambda>", "partial")


@dataclass
class _Alike:
    """The runs of one code with the same settings of the model, on one task."""

    sample: RunRecord
    places: list[int] = field(default_factory=list)
    commands: set[str] = field(default_factory=set)

    def differs_from(self, other: "_Alike") -> bool:
        """Fingerprints say nothing of other settings, unless one command led to both, as by another width."""
        a, b = self.sample, other.sample
        same_task = _task(a) == _task(b)
        if a.code is None or b.code is None:  # format 1 hashed a plug-in in another way
            return a.spec.model.version != b.spec.model.version and (same_task or a.code == b.code)
        if a.spec.model.version != b.spec.model.version or not a.code.same_source(b.code):
            return True
        comparable = a.spec.model.settings == b.spec.model.settings or bool(self.commands & other.commands)
        return same_task and comparable and not a.same_code(b)


def ages(records: Sequence[RunRecord]) -> list[int]:
    """For each record, 0 if it has its model's newest code, and otherwise how many versions it lies back."""
    return _ranks(records, _origin)


def told_apart(records: Sequence[RunRecord]) -> list[RunRecord]:
    """With a `version` that differs wherever the code does, even between two files of one name."""

    def marked(record: RunRecord, rank: int) -> RunRecord:
        model = record.spec.model.updated(version=f"{record.spec.model.version}/{rank}")
        return record.updated(spec=record.spec.updated(model=model)) if rank else record

    ranks = _ranks(records, lambda record: (record.spec.model.name, record.spec.model.version))
    return list(map(marked, records, ranks))


def make_newest(runs: Sequence[StoredRun], out: Path) -> None:
    """Runs that a command has just found finished are the newest again, as after an edit was undone."""
    stored: dict[Path, StoredRun] = {}
    for name in {slug(run.record.spec.model.name) for run in runs}:
        for path in out.glob(f"*/{name}-seed*/{RECORD}"):
            with suppress(InputError):
                stored[path.parent] = open_run(path)
    wanted = {run.folder.path for run in runs}
    for (path, run), age in zip(stored.items(), ages([run.record for run in stored.values()]), strict=True):
        if age and path in wanted:
            with suppress(InputError), run.folder.claimed():
                run.folder.write(run.folder.read().updated(asked_at=datetime.now(UTC)))


def _origin(record: RunRecord) -> Hashable:
    """What stays the same when a model's code is edited."""
    model = record.spec.model
    form = model.version.count("-")  # in the stack, a built-in has the stack's version before its own
    if record.model_reference is None:
        return record.label, model.name, model.version if record.label in _NAMELESS else form
    # A hub model is loaded with another head for each task.
    return record.model_reference, form, record.training.task.name if PRETRAINED_PREFIX in model.name else None


def _task(record: RunRecord) -> str:
    task, data = record.training.task, record.training.data.get("train")
    return json.dumps([task.name, task.settings, data and data.fingerprint], sort_keys=True)


def _ranks(records: Sequence[RunRecord], key: Callable[[RunRecord], Hashable]) -> list[int]:
    """Among the records of one key, each takes the first rank that holds no other code, the newest choosing first."""
    records = aligned(records)
    by_key: dict[Hashable, list[int]] = defaultdict(list)
    never = datetime.min.replace(tzinfo=UTC)
    for place in sorted(range(len(records)), key=lambda place: records[place].asked_at or never):
        by_key[key(records[place])].append(place)
    found = [0] * len(records)
    for places in by_key.values():
        ranks: list[list[_Alike]] = [[]]
        for group in sorted(_grouped(records, places), key=lambda group: -places.index(group.places[-1])):
            rank = next(n for n, others in enumerate(ranks) if not any(map(group.differs_from, others)))
            ranks[rank].append(group)
            ranks += [[]] * bool(ranks[-1])
            for place in group.places:
                found[place] = rank
    return found


def _grouped(records: Sequence[RunRecord], oldest_first: Sequence[int]) -> list[_Alike]:
    """A record without `code` goes with the oldest that has one."""
    groups: dict[str, list[_Alike]] = defaultdict(list)
    for place in oldest_first:
        record = records[place]
        same_settings = groups[_task(record) + json.dumps(record.spec.model.model_dump(), sort_keys=True)]
        group = next((each for each in same_settings if each.sample.same_code(record)), None)
        if group is None:
            same_settings.append(group := _Alike(record))
        if record.code and not (group.sample.code and group.sample.code.trained):
            group.sample = record  # the one of which most is known
        group.places.append(place)
        if record.setup.command:  # with what it asked for, since it may name a file of settings
            asked = record.setup.model_dump_json(include={"command", "sweep", "form", "asked"})
            group.commands.add(f"{record.label} {record.preset} {asked}")
    return [group for same_settings in groups.values() for group in same_settings]
