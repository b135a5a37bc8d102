"""The options of `run` and `compare`, each declared once.

The Python arguments are these fields. `cli/flags.py` makes the flags from their annotations, and `study_file.py` the
keys of a study file. An option that is None was not given.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from seqarena.core.overrides import Overrides
from seqarena.models.lineup import Model, Models

Location = str | os.PathLike[str]
Task = Location | Callable[..., Any]


@dataclass(frozen=True)
class Flag:
    """How an argument of a public function is given outside Python."""

    metavar: str | None
    help: str
    gather: Callable[[list[str]], Any] | None = None
    """For one that may be repeated: makes the argument from its values."""
    positional: bool = False
    in_file: tuple[type, ...] = ()
    """The types that it may have in a study file, if it may stand there."""


def positional(help: str, gather: Callable[[list[str]], Any] | None = None) -> Flag:
    return Flag(None, help, gather, positional=True)


def switch(help: str) -> Flag:
    return Flag(None, help)


_TEXT, _WHOLE, _NUMBER, _TABLE = (str,), (int,), (int, float), (dict,)

# Other commands take these too.
Preset = Annotated[
    str | None,
    Flag("NAME", "quick (under a minute), cpu (under an hour; the default) or paper (as published).", in_file=_TEXT),
]
Set = Annotated[
    Overrides | None,
    Flag("FIELD=VALUE", "A field under task., model. or train.; repeatable. See `info`.", list, in_file=_TABLE),
]
ConfigFile = Annotated[Location | None, Flag("FILE", "The same fields in a TOML file. Flags override it.")]
DataDir = Annotated[
    Location | None, Flag("DIR", "Where data sets lie, a folder each. Default: SEQARENA_DATA.", in_file=_TEXT)
]
Out = Annotated[Location | None, Flag("DIR", "Where runs and reports go. Default: runs.", in_file=_TEXT)]
Split = Annotated[str | None, Flag("NAME", "train, valid or test (the default).", in_file=_TEXT)]
Limit = Annotated[int | None, Flag("N", "Only the first N examples; a score is marked partial.", in_file=_WHOLE)]
Device = Annotated[str | None, Flag("NAME", "cpu, cuda, cuda:N or mps. Default: CUDA, or a Mac's GPU for large work.")]
Force = Annotated[bool, switch("Start again, even if it has finished before.")]
SavePredictions = Annotated[
    Location | None, Flag("FILE", "Also write the predictions, in the form that `score` reads.")
]
Overwrite = Annotated[bool, switch("Replace a file even if seqarena did not write it.")]
OwnModel = Annotated[Model | None, Flag("FILE:NAME", "The run's plug-in, if it has moved or is new to you.")]


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    preset: Preset = None
    params: Annotated[
        int | str | None, Flag("SIZE", "Size each model to this many parameters, such as 70k.", in_file=_TEXT + _NUMBER)
    ] = None
    seed: Annotated[
        int | None, Flag("N", "The first seed, which decides weights, order and dropout. Default: 0.", in_file=_WHOLE)
    ] = None
    steps: Annotated[int | None, Flag("N", "Training steps.", in_file=_WHOLE)] = None
    seconds: Annotated[float | None, Flag("S", "Equal training time instead of equal steps.", in_file=_NUMBER)] = None
    flops: Annotated[float | None, Flag("N", "Equal training FLOPs instead, such as 1e13.", in_file=_NUMBER)] = None
    form: Annotated[
        str | None, Flag("NAME", "layers, all in one stack, or networks, each as published.", in_file=_TEXT)
    ] = None
    trials: Annotated[
        int | None, Flag("N", "A wider search of N trials; 0 for no search, even of the rate.", in_file=_WHOLE)
    ] = None
    search: Annotated[
        Overrides | None,
        Flag(
            "FIELD=VALUES", "What trials vary: 0..0.5, log:1e-4..1e-2, 2,3 or none; repeatable.", list, in_file=_TABLE
        ),
    ] = None
    set: Set = None
    config: ConfigFile = None
    data_dir: DataDir = None
    out: Out = None
    split: Split = None
    limit: Limit = None
    device: Device = None
    executor: Annotated[
        str | None, Flag("NAME", "Run several at once: local, ray or slurm. Default: local, if that is faster.")
    ] = None
    workers: Annotated[int | None, Flag("N", "Runs at once. Default: one for each GPU or core.")] = None
    address: Annotated[str | None, Flag("HOST:PORT", "The Ray cluster to join. Default: start one here.")] = None
    slurm: Annotated[
        Overrides | None, Flag("KEY=VALUE", "A job's parameter, such as partition=gpu; repeatable.", list)
    ] = None
    timeout: Annotated[float | None, Flag("S", "Fail a layer of your own whose step takes longer. Default: 600.")] = (
        None
    )
    force: Force = False
    dry_run: Annotated[bool, switch("Print the plan, with its time and memory, and run nothing.")] = False
    tensorboard: Annotated[bool, switch("Log each validation for TensorBoard, in the run's folder.")] = False
    show: bool = False


@dataclass(frozen=True)
class RunOptions(StudyOptions):
    task: Annotated[Task, positional("See `seqarena list tasks`, or give the path of your own data.")]
    model: Annotated[
        Model | Location, positional("A name, your layer as file.py:build, hf:NAME, or a run to start from.")
    ]
    _: KW_ONLY
    save_predictions: SavePredictions = None
    overwrite: Overwrite = False


@dataclass(frozen=True)
class CompareOptions(StudyOptions):
    tasks: Annotated[
        Task | Sequence[Task],
        Flag(None, "Tasks, suites or paths of your own data; or one study file.", list, True, (str, list)),
    ]
    models: Annotated[
        Models | None,
        Flag("A,B", "Such as tcn,lstm,my.py:build, or small=tcn,big=tcn.", ",".join, in_file=(str, list, dict)),
    ] = None
    _: KW_ONLY
    seeds: Annotated[int | None, Flag("N", "Runs of each model. Default: 3.", in_file=_WHOLE)] = None
    sweep: Annotated[
        Overrides | None,
        Flag(
            "FIELD=A,B",
            "Repeat for each value, as in task.length=100,200,400; several make a grid.",
            list,
            in_file=_TABLE,
        ),
    ] = None


@dataclass(frozen=True)
class ScalingOptions(StudyOptions):
    task: Annotated[Task, positional("A running text: enwik8, another of ours, or the path of your corpus.")]
    models: Annotated[Models | None, Flag("A,B", "Such as attention,mamba2,my.py:build.", ",".join)] = None
    _: KW_ONLY
    sizes: Annotated[
        str | Sequence[int | str] | None,
        Flag("A,B,C", "Parameters without embeddings, as in 30k,100k,300k. Default: the preset's.", ",".join),
    ] = None
    seeds: Annotated[int | None, Flag("N", "Runs of each model at each size. Default: 3.")] = None
    check_rate: Annotated[bool, switch("Test the carried rate by a search at the largest size: 3 more runs.")] = False
    trials: Annotated[int | None, Flag("0", "No search: the recipe's rates as they are.")] = None
    # The sizes decide these, so they have no flags.
    params: int | str | None = None
    steps: int | None = None
    seconds: float | None = None
    flops: float | None = None
    search: Overrides | None = None


def flag_of(annotation: Any) -> Flag | None:
    """None for an argument that exists only in Python."""
    return next((each for each in getattr(annotation, "__metadata__", ()) if isinstance(each, Flag)), None)
