"""The options that several commands share."""

from typing import Annotated

from typer import Option

Preset = Annotated[
    str | None,
    Option(metavar="NAME", help="quick (under a minute), cpu (under an hour; the default) or paper (as published)."),
]
Params = Annotated[str | None, Option(metavar="SIZE", help="Size each model to this many parameters, such as 70k.")]
Steps = Annotated[int | None, Option(metavar="N", help="Training steps.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="FIELD=VALUE", help="A field under task., model. or train.; repeatable. See `info`."),
]
Config = Annotated[str | None, Option(metavar="FILE", help="The same fields in a TOML file. Flags override it.")]
DataDir = Annotated[
    str | None, Option(metavar="DIR", help="Where data sets lie, a folder each. Default: SEQARENA_DATA.")
]
Out = Annotated[str, Option(metavar="DIR", help="Where runs and reports go.")]
Split = Annotated[str, Option(metavar="NAME", help="The split to score: train, valid or test.")]
Limit = Annotated[
    int | None, Option(metavar="N", help="Score only the first N examples; the result is marked partial.")
]
Device = Annotated[str | None, Option(metavar="NAME", help="cpu, cuda, cuda:N or mps. Default: a GPU if there is one.")]
Force = Annotated[bool, Option("--force", help="Start again, even if it has finished before.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a file even if seqarena did not write it.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document; progress stays on standard error.")]
MovedModel = Annotated[str | None, Option(metavar="FILE:NAME", help="The run's plug-in, if moved or new to you.")]
Seconds = Annotated[float | None, Option(metavar="S", help="Equal training time instead of equal steps.")]
Flops = Annotated[float | None, Option(metavar="N", help="Equal training FLOPs instead of equal steps, such as 1e13.")]
Form = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="layers, all in one stack, or networks, as published. Default: layers if one is only a layer.",
    ),
]
Trials = Annotated[
    int | None,
    Option(metavar="N", help="A wider search of N trials, on validation; 0 for no search, even of the rate."),
]
Search = Annotated[
    list[str] | None,
    Option(metavar="FIELD=VALUES", help="What trials vary: 0..0.5, log:1e-4..1e-2, 2,3,4 or none; repeatable."),
]
DryRun = Annotated[bool, Option("--dry-run", help="Print the plan, with its time and memory, and run nothing.")]
Tensorboard = Annotated[bool, Option("--tensorboard", help="Log each validation for TensorBoard, in the run's folder.")]
SavePredictions = Annotated[
    str | None, Option(metavar="FILE", help="Also write the predictions, in the form that `score` reads.")
]
Executor = Annotated[
    str | None,
    Option(metavar="NAME", help="Run several at once: local, ray or slurm. Default: local, if that is faster."),
]
Workers = Annotated[int | None, Option(metavar="N", help="Runs at once. Default: one for each GPU or core.")]
Address = Annotated[str | None, Option(metavar="HOST:PORT", help="The Ray cluster to join. Default: start one here.")]
Slurm = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="A job's parameter, such as partition=gpu; repeatable.")
]
Timeout = Annotated[
    float | None, Option(metavar="S", help="Fail a layer of your own whose step takes longer. Default: 600.")
]
