"""The `seqarena` command: gathers the others, and turns errors into one message and an exit status."""

import signal
import sys
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Exit, Option, Typer, echo

from seqarena.cli import catalog, checks, data, experiments, prediction, profiling, reports, scoring, submission
from seqarena.utils.allocator import keep_large_blocks
from seqarena.utils.errors import SeqarenaError
from seqarena.utils.termination import INTERRUPTED, exit_when_unresponsive
from seqarena.utils.version import __version__

app = Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(asked: bool) -> None:
    if asked:
        echo(f"seqarena {__version__}")
        raise Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
def _about(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Which sequence model is better on this task, at equal cost? Start with: seqarena compare demo"""


def _add(name: str, command: Callable[..., None], resumes: bool = False) -> None:
    @wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            command(**arguments)
        except SeqarenaError as error:
            echo(f"Error: {error}", err=True)
            raise Exit(error.exit_status) from None
        except KeyboardInterrupt as interruption:
            same = "the same command without --force" if arguments.get("force") else "the same command again"
            advice = f" Run {same} to resume; finished runs are kept." if resumes else ""
            echo(f"{str(interruption) or 'Stopped.'}{advice}", err=True)
            raise Exit(INTERRUPTED) from None

    app.command(name)(guarded)


_add("list", catalog.list_names)
_add("info", catalog.info)
_add("run", experiments.run, resumes=True)
_add("compare", experiments.compare, resumes=True)
_add("eval", experiments.evaluate)
_add("predict", prediction.predict)
_add("profile", profiling.profile)
_add("check", checks.check)
_add("export", scoring.export)
_add("score", scoring.score)
_add("report", reports.report)
_add("submission", submission.submission)
_add("data", data.data)


def main() -> None:
    keep_large_blocks()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it is tidied up after, like Ctrl-C
    exit_when_unresponsive()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # a console that lacks "±" must not cost the user a result
    app(prog_name="seqarena")
