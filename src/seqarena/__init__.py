"""Which sequence model is better on this task, at equal cost?

The names here, those in `seqarena.nn`, and `seqarena.lm_eval.SeqarenaLM` are public; all else is private. Each function
that has a command returns what that prints under `--json`. A function is imported on first use, so that `seqarena.nn`
stands alone.
"""

from typing import TYPE_CHECKING, Any

# Python binds a package to its name here when it first loads it, which would replace the function of that name.
import seqarena.arena  # noqa: F401
from seqarena.core.wing import load as _load
from seqarena.utils.errors import CheckFailed, InputError, SeqarenaError
from seqarena.utils.version import __version__

_FUNCTIONS = {
    "arena": "api.arena:arena",
    "batches": "api.batches:batches",
    "check": "api.checks:check",
    "compare": "api.studies:compare",
    "data": "api.data:data",
    "eval": "api.studies:evaluate",
    "info": "api.catalog:info",
    "list": "api.catalog:list_names",
    "load": "api.prediction:load",
    "predict": "api.prediction:predict",
    "profile": "api.profiling:profile",
    "report": "api.reports:report",
    "run": "api.studies:run",
    "scaling": "api.studies:scaling",
}

# `eval` and `list` are public too, but a star import must not hide the built-ins of these names.
__all__ = [
    "CheckFailed",
    "InputError",
    "SeqarenaError",
    "__version__",
    "arena",
    "batches",
    "check",
    "compare",
    "data",
    "export",
    "info",
    "load",
    "predict",
    "profile",
    "report",
    "run",
    "scaling",
    "score",
    "submission",
]

if TYPE_CHECKING:
    from seqarena.api.arena import arena
    from seqarena.api.batches import batches
    from seqarena.api.catalog import info, list_names
    from seqarena.api.checks import check
    from seqarena.api.data import data
    from seqarena.api.prediction import load, predict
    from seqarena.api.profiling import profile
    from seqarena.api.reports import report
    from seqarena.api.studies import compare, evaluate, run, scaling
    from seqarena.own_data.commands import export, score
    from seqarena.papers.sgconv.glue.command import submission

    eval, list = evaluate, list_names
else:
    del arena

    def __getattr__(name: str) -> Any:
        if name in _FUNCTIONS:
            return _load(_FUNCTIONS[name])
        if name == "nn":
            from importlib import import_module

            return import_module("seqarena.nn")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from seqarena.core.registry import COMMANDS, absent_wings

        if name not in COMMANDS:
            raise AttributeError(f"seqarena.{name} is not available. {absent_wings()}")
        return _load(COMMANDS[name].function)

    def __dir__() -> list[str]:
        return sorted({*__all__, *_FUNCTIONS})
