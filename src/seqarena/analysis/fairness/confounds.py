"""Unequal conditions of two entrants: whom each difference favours, and whether the user asked for it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from seqarena.analysis.fairness import audit, facts, settings_diff
from seqarena.analysis.formatting import format_value, join_names
from seqarena.analysis.row import Row
from seqarena.core.equal_cost import about_equal
from seqarena.core.overrides import SIZE_FIELDS
from seqarena.study.planning.dial import DIALLED

_DEPTH = ("model.blocks", "model.layers", "model.levels")
_REACH = (*_DEPTH, "model.kernel_size", "model.memory")
_BUDGET = ("train.steps", "train.batch_size", "train.seconds", "train.tokens_per_parameter", "seconds", "flops")
_PAPER = "the settings that the preset paper gives each"
_MAX_FIELDS = 3


@dataclass(frozen=True)
class Confound:
    topic: str
    favours: Row | None
    """None where either may gain."""
    asked: bool
    phrase: str
    """Of the first entrant against the second. It follows “with”."""


def confounds(model: Row, rival: Row) -> list[Confound]:
    if outside := [row.label for row in (model, rival) if row.first.external]:
        return [Confound("external", None, True, f"nothing known of the cost of {join_names(outside)}")]
    return list(_PairAudit(model, rival).confounds())


def requested_differences(found: list[Confound]) -> str:
    """The end of a verdict's sentence."""
    phrases = dict.fromkeys(each.phrase for each in found if each.asked)
    return f"with {join_names(phrases)}" if phrases else ""


class _PairAudit:
    def __init__(self, model: Row, rival: Row) -> None:
        self.model, self.rival, self.rows = model, rival, (model, rival)
        self.ours, self.theirs = facts.asked(model), facts.asked(rival)
        self.paper = all(row.first.preset == "paper" for row in self.rows)
        # Whoever names trained weights asks for all that comes with them.
        self.pretrained = any(map(facts.initial_weights, self.rows))
        self.only_scored = not all(map(facts.steps, self.rows))
        self.task_chosen = self.chosen(*(name for name in self.ours | self.theirs if name.startswith("task.")))
        # In pretraining, whoever chooses a size, a budget or a tokeniser asks for the recipe that follows from it.
        is_dialled = all(row.first.non_embedding_parameters for row in self.rows)
        self.follows = DIALLED if is_dialled and (self.task_chosen or self.chosen(*SIZE_FIELDS, *_BUDGET)) else set()
        # Whoever enters a model with a memory asks for that memory.
        self.remembers = any("task.history" in row.first.declared for row in self.rows)

    def confounds(self) -> Iterator[Confound]:
        checks = {
            "size": self._size, "budget": self._budget, "stack": self._stack, "recipe": self._recipe,
            "tuning": self._tuning, "data": self._data, "context": self._context, "direction": self._direction,
            "pretraining": self._pretraining, "reach": self._reach,
        }  # fmt: skip
        for topic in audit.unequal(self.rows):
            for found in checks[topic]():
                if self.paper and not found.asked:
                    yield Confound(topic, found.favours, True, found.phrase if topic == "size" else _PAPER)
                else:
                    yield found

    def chosen(self, *names: str) -> bool:
        """Whether the user's choices for the two differ in any of these."""
        return any(
            (name in self.ours, self.ours.get(name)) != (name in self.theirs, self.theirs.get(name)) for name in names
        )

    def _greater(self, ours: Any, theirs: Any) -> Row | None:
        return None if ours == theirs else self.model if ours > theirs else self.rival

    def _size(self) -> Iterator[Confound]:
        ours, theirs = (row.first for row in self.rows)
        by_width = ours.width is not None and ours.width == theirs.width and "params" not in self.ours | self.theirs
        by_budget = bool(self.follows) and not SIZE_FIELDS & (self.ours | self.theirs).keys()
        asked = by_width or by_budget or self.pretrained or self.chosen(*SIZE_FIELDS)
        sizes, unit = facts.sizes(self.rows)
        phrase = f"{_format_ratio(*sizes)} the {unit}{' at the same width' * by_width}"
        yield Confound("size", self._greater(*sizes), asked, phrase)

    def _budget(self) -> Iterator[Confound]:
        steps, targets, seconds = (
            [fact(row) or 0 for row in self.rows] for fact in (facts.steps, facts.targets, facts.training_seconds)
        )
        asked = self.only_scored or self.chosen(*_BUDGET) or bool(self.follows)
        if self.only_scored:
            yield Confound("budget", self._greater(*steps), asked, f"{steps[0]:,} training steps against {steps[1]:,}")
        elif all(row.first.setup.budget_seconds for row in self.rows) and not about_equal(*seconds):
            yield Confound("budget", self._greater(*seconds), asked, f"{_format_ratio(*seconds)} the training time")
        elif steps[0] == steps[1]:
            phrase = f"{_format_ratio(*targets)} the training targets"
            # Under a curriculum, a model that learns sooner earns longer examples.
            earned = any(row.first.training.train.get("curriculum") for row in self.rows)
            asked = asked or earned or self.remembers or self.task_chosen or self.pretrained
            yield Confound("budget", self._greater(*targets), asked, phrase)
        else:
            favoured = self._greater(*steps)
            contested = all(targets) and not about_equal(*targets) and self._greater(*targets) is not favoured
            yield Confound("budget", None if contested else favoured, asked, f"{_format_ratio(*steps)} the steps")

    def _stack(self) -> Iterator[Confound]:
        if any(map(settings_diff.could_be_a_layer, self.rows)):
            forms = ["a network of its own" if row.first.stack is None else "a place in the stack" for row in self.rows]
            asked = "form" in self.ours | self.theirs or self.chosen("model.blocks") or self.pretrained
            asked = asked or settings_diff.met_as_networks(self.rows)
            yield Confound("stack", None, asked, " against ".join(forms))
        varied = settings_diff.stack_differences(self.rows)
        chosen = {name for name in varied if self.chosen(*(_DEPTH if name in _DEPTH else [name])) or self.pretrained}
        yield from self._fields("stack", varied, chosen)

    def _recipe(self) -> Iterator[Confound]:
        varied = settings_diff.recipe_differences(self.rows)
        chosen = {name for name in varied if self.chosen(name) or (self.pretrained and name == "train.lr")}
        yield from self._fields("recipe", varied, chosen)

    def _fields(self, topic: str, varied: settings_diff.Varied, chosen: set[str]) -> Iterator[Confound]:
        chosen |= self.follows
        for asked in (False, True):
            names = [name for name in varied if (name in chosen) == asked]
            if each := [f"{name} {' against '.join(map(format_value, varied[name].values()))}" for name in names]:
                yield Confound(topic, None, asked, join_names(each, _MAX_FIELDS))

    def _tuning(self) -> Iterator[Confound]:
        kinds = [row.tuning and row.tuning.kind for row in self.rows]
        favoured = None if set(kinds) == {"rate", "wide"} else self._greater(*map(facts.trials, self.rows))
        searches = [
            f"train.lr set to {format_value(own['train.lr'])}"
            if "train.lr" in own and not row.tuning
            else facts.search(row)
            for row, own in zip(self.rows, (self.ours, self.theirs), strict=True)
        ]
        asked = self.only_scored or self.chosen("trials", "train.lr")
        yield Confound("tuning", favoured, asked, " against ".join(searches))

    def _data(self) -> Iterator[Confound]:
        moved = any(row.first.training.data != row.first.spec.data and row.first.trained_as for row in self.rows)
        yield Confound("data", None, self.task_chosen or self.pretrained or moved, "other training data")

    def _context(self) -> Iterator[Confound]:
        ours, theirs = (row.first.scoring.context for row in self.rows)
        known = ours.get("tokeniser") == theirs.get("tokeniser")
        rescored = any((was := row.first.trained_as) and was.task != row.first.spec.task for row in self.rows)
        phrase = " against ".join(facts.context(row) or "whole inputs" for row in self.rows)
        favoured = self._greater(_context_size(ours), _context_size(theirs)) if known else None
        asked = self.task_chosen or self.pretrained or self.remembers or rescored
        yield Confound("context", favoured, asked, f"the context {phrase}")

    def _direction(self) -> Iterator[Confound]:
        favoured, own = (self.rival, self.ours) if self.model.first.one_way else (self.model, self.theirs)
        # Without blocks, the user's network is taken as it was designed.
        asked = any(name.endswith("both_ways") for name in own) or own.get("model.blocks") == 0 or self.pretrained
        phrase = " against ".join("one direction" if row.first.one_way else "both directions" for row in self.rows)
        yield Confound("direction", favoured, asked, phrase)

    def _pretraining(self) -> Iterator[Confound]:
        favoured = self.model if facts.initial_weights(self.model) else self.rival
        yield Confound("pretraining", favoured, True, f"pretraining for {favoured.label} alone")

    def _reach(self) -> Iterator[Confound]:
        favoured = self._greater(*(row.first.receptive_field or math.inf for row in self.rows))
        short, own = (self.rival, self.theirs) if favoured is self.model else (self.model, self.ours)
        record = short.first
        if favoured and facts.was_left_short(short):
            phrase = f"{short.label} seeing {record.receptive_field:,} of the {record.scoring.reach:,} positions needed"
            yield Confound("reach", favoured, any(name in own for name in _REACH), phrase)


def _format_ratio(ours: float, theirs: float) -> str:
    if not ours or not theirs:
        return "another share of"
    ratio = ours / theirs
    if ratio < 1:
        return f"{100 * ratio:.{3 if ratio > 0.95 else 2}g}% of"
    return f"{ratio:,.0f} times" if ratio >= 10 else f"{ratio:.{3 if ratio < 1.1 else 2}g} times"


def _context_size(context: dict[str, Any]) -> tuple[float, ...]:
    """Greater for a context that shows a model more."""
    if context.get("history") == "carried":
        return math.inf, -context.get("lanes", 1)
    return context.get("window") or context.get("length") or math.inf, -context.get("stride", 0)
