"""How a command came to ask for a run: its search, its budget and its point of a sweep."""

from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from seqarena.runs.result import RecordPart

Form = Literal["layers", "networks"]


class Trial(RecordPart):
    values: dict[str, Any]
    score: float | None
    """The first metric on validation; None if the trial diverged or failed."""
    run: str
    share: float = 1.0
    """Of a full run, after which `score` was read. Less than 1 only in stored searches that dropped a rate early."""
    diverged: bool = False
    failure: str = ""
    """Why it has no score, if it did not diverge. Before format 3, only the trial's own record said either."""
    is_repeat: bool = False
    """Whether it tried another trial's values on a second seed."""

    @property
    def failed(self) -> bool:
        """Unlike divergence, this is no evidence about its values."""
        return self.score is None and not self.diverged

    @property
    def name(self) -> str:
        values = (
            f"{name}={value:g}" if type(value) is float else f"{name}={value}" for name, value in self.values.items()
        )
        return f"the trial with {', '.join(values)}"


class Tuning(RecordPart):
    """The search that chose a run's settings."""

    space: dict[str, str]
    """Each field's range, in words."""
    trials: list[Trial]
    best: int | None
    """An index into `trials`. None if nothing was chosen."""
    kind: Literal["rate", "wide"] = "wide"
    """The default search of the learning rate, whose number of trials depends on the scores, or that of --trials."""

    @property
    def chosen(self) -> Trial | None:
        """Before format 3, `best` named a trial even where none had a score."""
        return None if self.best is None or self.trials[self.best].score is None else self.trials[self.best]

    @property
    def failure(self) -> str | None:
        """What spoilt it: a trial that failed might have been the best."""
        trial = next((trial for trial in self.trials if trial.failed), None)
        return f"{trial.name} {trial.failure or 'diverged or failed, and its record is missing'}" if trial else None


class Scaling(RecordPart):
    """A run's place in a scaling study. Its size is its point of the sweep."""

    flops: float | None = None
    """Of its training, as --flops counts them. None for a layer whose work cannot be counted."""
    searches: dict[int, Tuning] = {}
    """Those of the rate, by their sizes."""
    factor: float = 1.0
    """What they made of the recipe's rate, at every size."""
    check: Tuning | None = None
    """At the largest size, a search around the rate that was carried there. It changes no run."""


class SweepPoint(RecordPart):
    field: str
    """`params`, or a dotted name such as `task.length`."""
    value: float | str
    others: tuple["SweepPoint", ...] = ()
    """In a grid, where it lies along the further fields."""

    @property
    def axes(self) -> tuple["SweepPoint", ...]:
        """One point for each field."""
        return SweepPoint(field=self.field, value=self.value), *self.others

    @model_serializer(mode="wrap")
    def _others_only_in_a_grid(self, dump: SerializerFunctionWrapHandler) -> Any:
        """A table's id, and so the names of its files, depend on this."""
        return {k: list(v) if k == "others" else v for k, v in dump(self).items() if k != "others" or self.others}

    def __str__(self) -> str:
        values = ((at.field, at.value if isinstance(at.value, str) else f"{at.value:.10g}") for at in self.axes)
        return ", ".join(f"{field}={value}" for field, value in values)


class Setup(RecordPart):
    """How a command came to ask for a run. It is no part of the run's identity."""

    command: str | None = None
    """Repeats it, quoted for a POSIX shell; None if it was given Python objects."""
    placement: list[tuple[str, str]] = []
    """The flags that `command` leaves out, since they belong to a machine: --device, --data-dir and the like."""
    tuning: Tuning | None = None
    is_trial: bool = False
    """Trials are never results, and reports leave them out."""
    is_baseline: bool = False
    """Whether it is one of the arena's. Verdicts on the user's layers are not corrected for pairs of those."""
    budget_seconds: float | None = None
    budget_flops: float | None = None
    sweep: SweepPoint | None = None
    scaling: Scaling | None = None
    latex: dict[str, str] = {}
    """The entrant's name in LaTeX maths, under the label that it stands for."""
    form: Form | None = None
    """What the command compared. Among `networks`, a model that exists only as a layer still stands in the stack."""
    asked: dict[str, Any] = {}
    """What the user chose for this entrant: fields by their dotted names, and params, form, trials, seconds, flops."""

    @property
    def failed_search(self) -> str | None:
        searches = (self.tuning, *((*self.scaling.searches.values(), self.scaling.check) if self.scaling else ()))
        return next((search.failure for search in searches if search and search.failure), None)
