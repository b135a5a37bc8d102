"""What to run next, for a pair that is undecided or not comparable."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from seqarena.analysis.fairness import facts
from seqarena.analysis.formatting import format_signed, join_names
from seqarena.analysis.results_table import ResultsTable
from seqarena.analysis.verdicts import commands
from seqarena.analysis.verdicts.commands import Command
from seqarena.analysis.verdicts.pair_wording import Pair
from seqarena.analysis.verdicts.power import Advice

_MAX_SHOWN = 3
_LARGEST_GENERATED_SET = 100_000


@dataclass(frozen=True)
class FollowUp:
    text: str
    command: str | None = None


def follow_up(table: ResultsTable, pair: Pair) -> FollowUp | None:
    first_seed = 1 + max(record.spec.seed for record in table.records)
    if pair.crashed:
        return _after_a_failure(table, pair)
    if pair.test_result.verdict == "not comparable":
        return _on_equal_terms(table, pair, first_seed)
    if (advice := pair.advice) is None:
        return None
    if outside := [row.label for row in pair.rows if row.first.external and advice.lacking == "seeds"]:
        return FollowUp(
            f"To decide it, train each anew with {advice.seeds} seeds, from {first_seed} on, and score the predictions "
            f"of {join_names(outside)} under one --name, each with its --seed."
        )
    command = commands.rerun_command(table, pair.rows)
    if advice.lacking == "test data":
        return _with_more_data(table, pair, advice, command, first_seed)
    if advice.detects is None:
        promise = "should decide it"
    else:
        gap = format_signed(advice.detects).lstrip("+")
        promise = f"would find a gap of about {gap}; a smaller one may stay undecided"
    return _new_study(
        table, pair, f"One new study with {advice.seeds} fresh seeds {promise}.", command, first_seed, advice.seeds
    )


def follow_ups(table: ResultsTable, pairs: Sequence[Pair]) -> Iterator[FollowUp]:
    """A few, for the leader's pairs first. Of pairs that the same command would decide, the hardest is shown."""
    shown: dict[object, tuple[Pair, FollowUp]] = {}

    def urgency(pair: Pair) -> tuple[bool, int]:
        return all(row is not table.rows[0] for row in pair.rows), -(pair.advice.seeds if pair.advice else 0)

    for pair in sorted(pairs, key=urgency):
        sources = frozenset(row.first.setup.command for row in pair.rows)
        key = (pair.advice and pair.advice.lacking, sources) if pair.advice or pair.crashed else id(pair)
        if key not in shown and len(shown) < _MAX_SHOWN and (found := follow_up(table, pair)):
            shown[key] = pair, found
    for pair, found in shown.values():
        whom = f"For {pair.model.label} against {pair.rival.label}: {found.text[0].lower()}{found.text[1:]}"
        yield FollowUp(whom if len(pairs) > 1 else found.text, found.command)


def _after_a_failure(table: ResultsTable, pair: Pair) -> FollowUp | None:
    """None where only a further set failed, since the same command finds that run finished."""
    lost = [row for row in pair.rows if row.failed_search or any(record.result is None for record in row.failed)]
    if not lost:
        return None
    text, typed = "Remove the cause and repeat it; finished runs are kept.", lost[0].first.setup.command
    return FollowUp(text, typed and commands.pasteable(Command.read(typed), [*lost, *table.rows]))


def _new_study(
    table: ResultsTable, pair: Pair, text: str, command: Command | None, first_seed: int, seeds: int
) -> FollowUp:
    if command is None:
        return FollowUp(f"{text} Call compare with seed={first_seed} and seeds={seeds}.")
    command = command.with_flag("--seed", first_seed).with_flag("--seeds", seeds)
    return FollowUp(text, commands.pasteable(command, [*pair.rows, *table.rows]))


def _with_more_data(
    table: ResultsTable, pair: Pair, advice: Advice, command: Command | None, first_seed: int
) -> FollowUp:
    record = pair.model.first
    spec, count = record.spec, table.results[0].count
    if any(result.partial for result in table.results):
        text = "Score the whole split instead, without --limit."
        return _new_study(table, pair, text, command and command.with_flag("--limit", None), first_seed, advice.seeds)
    field = "long_eval_size" if spec.task.settings.get("long_eval_size") == count else "eval_size"
    size = spec.task.settings.get(field)
    if spec.data[spec.split].origin == "generated" and size and size < _LARGEST_GENERATED_SET:
        larger = min(size * advice.growth, _LARGEST_GENERATED_SET)
        text = f"Generate a larger test set instead, with task.{field}={larger}."
        command = command and command.with_flag("--limit", None).with_field(f"task.{field}", larger)
        return _new_study(table, pair, text, command, first_seed, advice.seeds)
    share = ", or hold out more of the data with task.test_share" * ("test_share" in spec.task.settings)
    return FollowUp(f"Only a larger test set could decide it: find at least {advice.growth} times as much{share}.")


def _on_equal_terms(table: ResultsTable, pair: Pair, first_seed: int) -> FollowUp:
    """`compare` itself makes recipes, searches, directions and reach equal. The rest takes a flag."""
    command, topics = commands.compare_command(pair.rows), {each.topic for each in pair.unasked}
    records = [row.first for row in pair.rows]
    flags: dict[str, object] = {}
    fields: dict[str, object] = {}
    if "stack" in topics:
        flags["--form"] = "layers"
    if "size" in topics:
        fields["params"] = max(record.parameters for record in records)
    if "budget" in topics and not any(record.setup.budget_seconds or record.setup.budget_flops for record in records):
        fields["train.steps"] = max(map(facts.steps, pair.rows))
    if "context" in topics and any(record.scoring.context.get("history") == "carried" for record in records):
        fields["task.history"] = "windows"
    for name in ("window", "stride", "length") if "context" in topics else ():
        if len(values := {record.scoring.context[name] for record in records if name in record.scoring.context}) > 1:
            fields[f"task.{name}"] = max(values)
    text, seeds = "Comparing them on equal terms settles it.", min(len(row.sample.scores) for row in pair.rows)
    if command is None:
        needs = [f"{flag.removeprefix('--')}={value!r}" for flag, value in flags.items()]
        needs += [f"set={fields}"] * bool(fields)
        return _new_study(
            table, pair, f"{text}{f' That takes {join_names(needs)}.' * bool(needs)}", None, first_seed, seeds
        )
    for flag, value in flags.items():
        command = command.with_flag(flag, value)
    for name, value in fields.items():
        command = (command.without_field("model.width") if name == "params" else command).with_field(name, value)
    return _new_study(table, pair, text, command, first_seed, seeds)
