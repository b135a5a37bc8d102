"""A paragraph that states how a report's results came about. Every figure in it is read from the records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from seqarena.analysis.analysis import Analysis
from seqarena.analysis.fairness import audit, facts
from seqarena.analysis.formatting import format_value, join_names, pluralise
from seqarena.analysis.results_table import group_by
from seqarena.analysis.row import Row
from seqarena.analysis.verdicts.decision import MIN_SEEDS
from seqarena.analysis.verdicts.families import families
from seqarena.analysis.verdicts.ranking import Ranking
from seqarena.reporting.audit_tables import RATE
from seqarena.reporting.blocks import Block, Paragraph, TextTable
from seqarena.reporting.method_terms import ALL, about_entrants, about_tasks
from seqarena.reporting.names import name_of
from seqarena.reporting.references import OURS, Reference, of_model, of_task, references
from seqarena.runs.setup import Tuning

Part = str | tuple[Reference, ...]
"""Words, or a citation."""

_OPTIMISERS = {"adamw": "AdamW", "adamax": "Adamax", "muon": "Muon and AdamW", "rmsprop": "RMSprop", "sgd": "SGD"}
_NORMS = {"layer": "LayerNorm", "rms": "RMSNorm", "batch": "BatchNorm"}
_SCHEDULES = {
    "constant": "a constant rate", "cosine": "cosine decay", "linear": "linear decay", "step": "one drop of the rate",
    "plateau": "a drop of the rate at each plateau",
}  # fmt: skip


@dataclass(frozen=True)
class Method:
    parts: Sequence[Part]

    @property
    def references(self) -> list[Reference]:
        return list({work.key: work for part in self.parts if isinstance(part, tuple) for work in part}.values())

    @property
    def text(self) -> str:
        def cited(works: Sequence[Reference]) -> str:
            names = "; ".join(work.short for work in works if work.key != OURS)
            return f" ({names})" * bool(names)

        return "".join(part if isinstance(part, str) else cited(part) for part in self.parts)

    @property
    def blocks(self) -> list[Block]:
        rows = [[work.short, work.title, work.source] for work in self.references if work.key != OURS]
        works = TextTable.of_words(["work", "title", "source"], rows, "References", collapsed=True, html_only=True)
        return [Paragraph(self.text), *[works] * bool(rows)]


def method_of(analysis: Analysis, rankings: Sequence[Ranking] | None = None) -> Method:
    """`rankings` are those whose verdicts are reported, if they are not the analysis's own."""
    rows = [row for table in analysis.tables for row in table.rows_as_entered]
    ours = [row for row in rows if not row.first.external]
    trained = [row for row in ours if facts.steps(row) or row.first.training.train.get("seconds")]
    sentences = [
        *about_entrants(ours), *_data(analysis, rows), *_models(rows, ours), *_training(trained), *_searches(trained),
        *about_tasks(rows), *_scoring(rows, trained), *_tests(analysis.rankings if rankings is None else rankings),
        *_caveats(analysis),
    ]  # fmt: skip
    return Method([*_opening(analysis, rows), *(f" {sentence}" for sentence in sentences)])


def _opening(analysis: Analysis, rows: Sequence[Row]) -> Iterator[Part]:
    def listed(items: Sequence[tuple[str, Iterable[Reference]]]) -> Iterator[Part]:
        for place, (name, works) in enumerate(items):
            yield from ("" if not place else " and " if place == len(items) - 1 else ", ", name)
            if cited := tuple({work.key: work for work in works}.values()):
                yield cited

    by_label, by_task = group_by((row.label, row) for row in rows), group_by((_task(row), row) for row in rows)
    models = [by_label[label] for label in analysis.labels if label in by_label]
    yield f"We {'compared' if len(models) > 1 else 'evaluated'} "
    yield from listed([(name_of(*own), (work for row in own for work in of_model(row.first))) for own in models])
    yield " on "
    yield from listed([(task, of_task(own[0].first)) for task, own in by_task.items()])
    yield from (", using seqarena", (references()[OURS],), ".")


def _task(row: Row) -> str:
    return row.first.spec.task.name


def _stated(rows: Sequence[Row], fact: Callable[[Row], str]) -> str:
    """A fact in words, and where it is not the same throughout, the tasks or the models of which each value holds."""
    values = group_by((fact(row), row) for row in rows)
    if len(values) == 1:
        return next(iter(values))
    for word, key in (("on", _task), ("for", lambda row: row.label)):
        places = {value: dict.fromkeys(map(key, own)) for value, own in values.items()}
        if sum(map(len, places.values())) == len(set(map(key, rows))):
            return _in_turn([f"{value} {word} {join_names(own, ALL)}" for value, own in places.items()])
    return f"{join_names(values, 4, 'or')}, depending on the run"


def _by_task(rows: Sequence[Row], fact: Callable[[Sequence[Row]], str]) -> str:
    """For a fact of all the rows of a task, such as a range."""
    values = {task: fact(own) for task, own in group_by((_task(row), row) for row in rows).items()}
    return _stated(rows, lambda row: values[_task(row)])


def _in_turn(clauses: Sequence[str]) -> str:
    return f"{'; '.join(clauses[:-1])}; and {clauses[-1]}" if len(clauses) > 2 else ", and ".join(clauses)


def _span(values: Iterable[float], spelt: Callable[[float], str] = format_value) -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(map(spelt, (ordered[0], ordered[-1]))))


def _whom(some: Sequence[Row], rows: Sequence[Row], everyone: str) -> str:
    if len(some) == len(rows):
        return everyone
    labels, tasks = dict.fromkeys(row.label for row in some), dict.fromkeys(map(_task, some))
    if sum(_task(row) in tasks for row in rows) == len(some):
        return f"{everyone} on {join_names(tasks, ALL)}"
    everywhere = sum(row.label in labels for row in rows) == len(some)
    return join_names(labels, ALL) + " (in some tables)" * (not everywhere)


def _data(analysis: Analysis, rows: Sequence[Row]) -> Iterator[str]:
    origins = group_by((data.origin, _task(row)) for row in rows for data in row.data.values())
    for origin, tasks in origins.items():
        if origin != "official":
            words = "is generated" if origin == "generated" else f"is marked “{origin}”"
            yield f"The data of {join_names(dict.fromkeys(tasks), ALL)} {words}."
    for field, values in group_by((s.field, v) for s in analysis.sweeps for v in s.points).items():
        yield f"Models were trained anew at {field} = {join_names(dict.fromkeys(map(format_value, values)), ALL)}."


def _models(rows: Sequence[Row], ours: Sequence[Row]) -> Iterator[str]:
    if stacked := [row for row in ours if row.first.stack and row.first.stack["blocks"]]:
        depth = _by_task(stacked, lambda own: _span(row.first.layers or 0 for row in own))
        whom = _whom(stacked, rows, "The layers")
        yield f"{whom} stood in a residual stack, whose number of blocks was {depth}."
        yield f"A block had {_stated(stacked, _block)}."
    if whole := [row for row in ours if not (row.first.stack and row.first.stack["blocks"])]:
        yield f"{_whom(whole, rows, 'The models')} ran as whole networks, outside a common stack."
    if ours:
        yield f"Sizes were {_by_task(ours, lambda own: f'{_span(facts.sizes(own)[0])} {facts.sizes(own)[1]}')}."
    if pretrained := [row for row in ours if facts.initial_weights(row)]:
        yield f"{_whom(pretrained, rows, 'The models')} started from trained weights."
    if outside := [row for row in rows if row.first.external]:
        yield f"The predictions of {_whom(outside, rows, 'the models')} were made elsewhere."


def _block(row: Row) -> str:
    stack = row.first.stack or {}
    norm = stack.get("norm", "layer")
    parts = [f"{'pre' if stack.get('prenorm', True) else 'post'}-{_NORMS.get(norm, norm)}"]
    if taps := stack.get("short_conv"):
        skip = " (initialised with a skip connection)" * bool(stack.get("short_conv_skip"))
        parts.append(f"a depthwise convolution of {pluralise(taps, 'tap')}{skip}")
    mlp = f"a {factor}× MLP" if (factor := stack.get("feedforward")) else "no MLP"
    return join_names([*parts, f"a SwiGLU of the size of {mlp}" if factor and stack.get("swiglu") else mlp])


def _training(rows: Sequence[Row]) -> Iterator[str]:
    if not rows:
        return
    yield f"A run trained for {_by_task(rows, _budget)}."
    yield f"The optimiser was {_stated(rows, _optimiser)}."
    if all("schedule" in row.first.training.train for row in rows):
        yield f"The schedule had {_stated(rows, _schedule)}."


def _budget(rows: Sequence[Row]) -> str:
    trains, setups = [row.first.training.train for row in rows], [row.first.setup for row in rows]
    counts = [record.steps or 0 for row in rows for record in row.records if record.result] or map(facts.steps, rows)
    words = f"{_span(counts)} steps"
    if sizes := [train["batch_size"] for train in trains if "batch_size" in train]:
        words += f" at batch size {_span(sizes)}"
    seconds = [setup.budget_seconds or train.get("seconds") or 0 for setup, train in zip(setups, trains, strict=True)]
    if all(seconds):
        return f"{_span(seconds)} seconds ({words})"
    if all(flops := [setup.budget_flops or 0 for setup in setups]):
        return f"{_span(flops, '{:.3g}'.format)} FLOPs ({words})"
    return words


def _optimiser(row: Row) -> str:
    train, searched = row.first.training.train, row.tuning.space if row.tuning else {}

    def setting(name: str, words: str) -> list[str]:
        if f"train.{name}" in searched:
            return [f"{words} as searched"]
        return [f"{words} {train[name]:g}"] if train.get(name) else []

    name = train.get("optimizer", "adamw")
    parts = setting("weight_decay", "weight decay") + setting("clip", "gradient clipping at norm")
    return _OPTIMISERS.get(name, name) + f" with {join_names(parts)}" * bool(parts)


def _schedule(row: Row) -> str:
    train = row.first.training.train
    name, warmup, start = train["schedule"], train.get("warmup"), train.get("decay_start")
    late = f" after {start:.0%} of the run" if start and name in ("cosine", "linear", "step") else ""
    return (f"a warm-up over {100 * warmup:.2g}% of the run and " if warmup else "") + _SCHEDULES.get(name, name) + late


def _searches(rows: Sequence[Row]) -> Iterator[str]:
    kinds = group_by((row.tuning.kind if row.tuning else "carried" * row.carries_rate, row) for row in rows)
    for kind, some in kinds.items():
        whom, tunings = _whom(some, rows, "each model"), [row.tuning for row in some if row.tuning]
        if kind == "rate":
            yield f"The learning rate of {whom} was chosen on validation, from {_rates(tunings)}."
        elif kind == "wide":
            fields = join_names(dict.fromkeys(name for tuning in tunings for name in tuning.space), ALL)
            trials = _span(len(tuning.trials) for tuning in tunings)
            yield f"For {whom}, a search of {trials} whole runs chose {fields} on validation."
        elif kind == "carried":
            yield f"The learning rate of {whom} was searched at the smallest sizes, and carried to the others."
        else:
            rates = [rate for row in some if (rate := row.first.training.train.get("lr"))]
            yield f"The learning rate of {whom} was not searched" + (f", and was {_span(rates)}." if rates else ".")


def _rates(tunings: Sequence[Tuning]) -> str:
    tried = [sorted({trial.values[RATE] for trial in tuning.trials}) for tuning in tunings]
    factors = [high / low for rates in tried for low, high in pairwise(rates)]
    words = f"{_span(map(len, tried))} rates"
    if factors:
        words += f" a factor of about {_span(factors, '{:.0f}'.format)} apart"
    if cut := [
        trial.share for tuning in tunings for trial in tuning.trials if trial.score is not None and trial.share < 1
    ]:
        return f"{words}, some of which were dropped after {_span(cut, '{:.0%}'.format)} of a run"
    words += ", added while the best lay at an edge" * any(len(each) > 3 for each in tried)
    repeats = any(trial.is_repeat for tuning in tunings for trial in tuning.trials)
    return f"whole runs at {words}" + ", with a second seed to confirm a high rate" * repeats


def _scoring(rows: Sequence[Row], trained: Sequence[Row]) -> Iterator[str]:
    split = _stated(rows, lambda row: f"the {row.first.spec.split} split")
    yield f"{'The checkpoint that did best on validation was' if trained else 'Models were'} scored on {split}."
    yield f"The metric is {_stated(rows, lambda row: row.metric.replace('_', ' '))}."
    sentences = group_by((row.first.scoring.selection, row) for row in rows)
    for sentence, some in sentences.items():
        if sentence:
            tasks = join_names(dict.fromkeys(map(_task, some)), ALL)
            yield sentence if len(sentences) == 1 else f"On {tasks}: {sentence}"
    if not (scored := [row for row in rows if row.results]):
        return
    if all(len(row.scores()) == 1 for row in scored):
        yield "Each score is that of one seed."
    else:
        alone = [row.counts_seeds_alone for row in scored]
        error = "the seeds" + " and the test set's sampling error" * (not all(alone))
        error += ", where that was recorded" * (any(alone) and not all(alone))
        seeds = _by_task(scored, lambda own: f"{_span(len(row.scores()) for row in own)} seeds")
        yield f"A score is the mean of {seeds}, and its 95% interval counts {error}."
    if any(row.diverged for row in rows):
        yield "A diverged run counts as the worse of the trivial baseline and the worst run."


def _tests(rankings: Sequence[Ranking]) -> Iterator[str]:
    tested = [(ranking, pair) for ranking in rankings for pair in ranking.pairs if pair.test_result.p_value is not None]
    if not tested:
        yield from [f"No difference was tested, which takes {MIN_SEEDS} seeds of each model."] * bool(rankings)
        return
    paired = {pair.test_result.difference.paired for _, pair in tested if pair.test_result.difference}
    pairing = "paired by seed" + " where the seeds are the same" * (len(paired) > 1) if True in paired else "unpaired"
    correction = "the Holm–Shaffer correction for the pairs of each table"
    if any(ranking.planned for ranking, _ in tested):
        correction = "Holm’s correction for the planned pairs of each table"
    elif any(len(families([*each.table.rows, *each.table.hidden])) > 1 for each in rankings):
        correction = "Holm’s correction for the pairs that involve an entered layer, or else for each baseline’s own"
    is_corrected = any(pair.family > 1 for _, pair in tested)
    corrected = f", with {correction}" * is_corrected
    yield f"Differences were tested by two-sided t-tests at the 5% level, {pairing}{corrected}."


def _caveats(analysis: Analysis) -> Iterator[str]:
    tables = analysis.tables
    if analysis.scalings:
        yield "Across sizes, models are compared by least-squares fits of log loss on log cost."
    unequal = group_by((join_names(audit.unequal(table.rows), ALL), table.task) for table in tables)
    for topics, tasks in unequal.items():
        if topics:
            yield f"On {join_names(dict.fromkeys(tasks), ALL)}, the models differ in {topics}."
    rows = [row for table in tables for row in table.rows if row.results]
    if improving := sum(row.trend == "improving" for row in rows):
        yield f"In {improving} of {pluralise(len(rows), 'result')}, the runs were still improving when they ended."
    if crashed := dict.fromkeys(row.label for table in tables for row in table.rows if row.crashed):
        yield f"Runs or trials of {join_names(crashed, ALL)} failed, and have no score."
    if hidden := dict.fromkeys(row.label for table in tables for row in table.hidden):
        yield f"Also run, but not shown: {join_names(hidden, ALL)}."
