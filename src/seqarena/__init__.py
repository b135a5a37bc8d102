"""Which sequence model is better on this task, at equal cost?

The names here and in `seqarena.nn` are public; every other module is private. Each function that has a command
returns what that prints under `--json`.
"""

# First, or loading that package later would replace the function of its name.
import seqarena.arena  # noqa: F401
from seqarena.api.arena import arena
from seqarena.api.batches import batches
from seqarena.api.catalog import info
from seqarena.api.catalog import list_names as _list_names
from seqarena.api.checks import check
from seqarena.api.data import data
from seqarena.api.experiments import compare, run
from seqarena.api.experiments import evaluate as _evaluate
from seqarena.api.prediction import predict
from seqarena.api.profiling import profile
from seqarena.api.reports import report
from seqarena.api.scoring import export, score
from seqarena.api.submission import submission
from seqarena.utils.errors import CheckFailed, InputError, SeqarenaError
from seqarena.utils.version import __version__

# Public too, but a star import must not hide the built-ins of these names.
eval, list = _evaluate, _list_names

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
    "predict",
    "profile",
    "report",
    "run",
    "score",
    "submission",
]
