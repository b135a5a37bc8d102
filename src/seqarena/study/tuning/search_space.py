"""What tuning may vary, and over which values."""

import math
import re
from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from seqarena.core.overrides import written
from seqarena.study.planning.planner import Plan
from seqarena.utils.errors import InputError

_RANGE = re.compile(r"(log[: ]\s*)?(\S+?)\s*\.\.\s*(\S+)")
_EDGE = 0.05  # of a range
_BUDGET = ("train.steps", "train.seconds", "train.batch_size", "train.validations", "train.valid_limit", "model.width")


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}" + (", logarithmic" if self.log else "")

    @property
    def extremes(self) -> list[Any]:
        return [self.low, self.high]

    @property
    def distribution(self) -> BaseDistribution:
        if isinstance(self.low, int) and isinstance(self.high, int):
            return IntDistribution(self.low, self.high, self.log)
        return FloatDistribution(self.low, self.high, self.log)

    def value(self, drawn: Any) -> Any:
        """Three digits can be typed into a command, and lose nothing that tuning could tell."""
        return drawn if isinstance(drawn, int) else min(max(float(f"{drawn:.3g}"), self.low), self.high)

    def at_edge(self, value: Any) -> bool:
        """Zero is no edge, since nothing lies beyond it."""
        low, at, high = (math.log(each) if self.log else each for each in (self.low, value, self.high))
        share = (at - low) / (high - low)
        return share >= 1 - _EDGE or (share <= _EDGE and self.low != 0)


@dataclass(frozen=True)
class Choice:
    extremes: list[Any]

    def __str__(self) -> str:
        return ", ".join(map(written, self.extremes))

    @property
    def distribution(self) -> BaseDistribution:
        return CategoricalDistribution(range(len(self.extremes)))

    def value(self, drawn: Any) -> Any:
        return self.extremes[drawn]

    def at_edge(self, value: Any) -> bool:
        numbers = all(type(each) in (int, float) for each in self.extremes)
        return numbers and len(self.extremes) > 2 and value != 0 and value in (min(self.extremes), max(self.extremes))


Space = dict[str, Range | Choice]


def search_space(plan: Plan) -> Space:
    """The default, less the fields that are set, with those that the user asked to have searched."""
    fixed, asked = {*plan.entrant.overrides, *plan.entrant.imposed}, plan.entrant.search
    if clash := [name for name in asked if name in fixed and asked[name] is not None]:
        raise InputError(f"{clash[0]} is both set and searched. Leave one of them out.")
    space = {name: values for name, values in _default(plan).items() if name not in fixed}
    for name, values in asked.items():
        if name in _BUDGET or not name.startswith(("train.", "model.")):
            raise InputError(
                f"{name} cannot be tuned: only fields under train. and model. that leave the budget and the size "
                "equal can. To vary it, use --sweep."
            )
        if values is not None:
            space[name] = _read(name, values, plan)
        elif space.pop(name, None) is None and name not in ("train.lr", "train.weight_decay", "model.dropout"):
            raise InputError(f"{name} is not tuned by default, so there is nothing to switch off. Leave it out.")
    if not space:
        raise InputError(f"Nothing is left to tune for {plan.label}. Name a field with --search, or drop --trials.")
    return space


def _default(plan: Plan) -> Space:
    if plan.architecture.pretrained:
        return {"train.lr": Range(1e-5, 1e-4, log=True)}
    space: Space = {"train.lr": Range(0.03, 30.0, True) if plan.recipe.optimizer == "sgd" else Range(3e-4, 0.1, True)}
    if "dropout" in type(plan.settings).model_fields.keys() - plan.settings.inactive().keys():
        space["model.dropout"] = Range(0.0, 0.6)
    if plan.recipe.optimizer == "adamw":
        space["train.weight_decay"] = Range(3e-3, 1.0, log=True)
    return space


def _read(name: str, values: Any, plan: Plan) -> Range | Choice:
    if isinstance(values, list) and values:
        return Choice(values)
    match = _RANGE.fullmatch(str(values).strip())
    try:
        if match is None:
            raise ValueError
        owner, _, field = name.partition(".")
        present = getattr(plan.recipe if owner == "train" else plan.settings, field, None)
        whole = not isinstance(present, float) and all(re.fullmatch(r"-?\d+", end) for end in match.groups()[1:])
        low, high = (int(end) if whole else float(end) for end in match.groups()[1:])
        if not (0 if match[1] else -math.inf) < low < high < math.inf:
            raise ValueError
    except ValueError:
        raise InputError(
            f"--search {name} cannot be '{values}'. Give a rising range such as 0..0.5, a positive one on a "
            "logarithmic scale such as log:1e-4..1e-2, choices such as 2,3,4, or none."
        ) from None
    return Range(low, high, bool(match[1]))
