"""What a reader must know of the entrants and the tasks before setting a score beside a published one."""

from collections.abc import Iterator, Sequence

from seqarena.analysis.formatting import join_names
from seqarena.analysis.results_table import group_by
from seqarena.analysis.row import Row
from seqarena.core.overrides import written
from seqarena.runs.breakdown import RECALL
from seqarena.runs.record import RunRecord
from seqarena.tasks.adding import TOLERANCE

ALL = 1000  # names: a method leaves none out


def about_entrants(rows: Sequence[Row]) -> Iterator[str]:
    """Those whose names do not say what they are."""
    for label, own in group_by((row.label, row.first) for row in rows).items():
        name = own[0].model_reference
        if name == "identity":
            yield f"The control, {label}, mixes no positions."
        elif name and name != label and name == own[0].spec.model.name:
            shared = [each for each in own[0].setup.asked.items() if all(each in r.setup.asked.items() for r in own)]
            fields = [f"{field}={written(value)}" for field, value in shared if field.startswith("model.")]
            yield f"By {label} we mean {name}{f' with {join_names(fields, ALL)}' * bool(fields)}."


def about_tasks(rows: Sequence[Row]) -> Iterator[str]:
    by_task = group_by((row.first.spec.task.name, words) for row in rows for words in _terms(row.first))
    for words, tasks in group_by(("; ".join(dict.fromkeys(terms)), task) for task, terms in by_task.items()).items():
        yield f"On {join_names(tasks, ALL)}, {words}."


def _terms(record: RunRecord) -> Iterator[str]:
    task, context = record.spec.task, record.scoring.context
    if task.settings.get("dense_targets"):
        yield "training had a target at every position"
    if task.name == "word-problem":
        yield f"the group was {task.settings['group']}"
    if task.name == "adding" and task.settings.get("rungs"):
        yield f"an answer was right within {TOLERANCE}"
    if "tokeniser" in context and "window" in context:
        yield f"the tokeniser was {context['tokeniser']}, and a window had {context['window']:,} tokens"
    if any(name.endswith(f"/{RECALL}") for name in record.results):
        yield "a token needs recall if it ends a pair that came earlier in its window and is rare in training"
    if record.result and record.result.partial:
        count = f"{record.spec.limit:,} " if record.spec.limit else ""
        yield f"only the first {count}{'tokens' if 'history' in context else 'examples'} were scored"
