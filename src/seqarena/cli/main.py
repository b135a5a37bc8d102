"""The `seqarena` command. Each subcommand calls the public function of its name, whose arguments give its flags."""

import atexit
import gc
import json
import shlex
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext, redirect_stdout
from inspect import Parameter, Signature, getdoc, signature
from typing import Annotated, Any

from typer import Exit, Option, Typer, echo

import seqarena
from seqarena.api.documents import Document
from seqarena.cli import printing
from seqarena.cli.flags import arguments_of, flags_of
from seqarena.core.registry import COMMANDS, absent_wings, load
from seqarena.reporting.blocks import Block
from seqarena.reporting.formats.terminal import print_blocks
from seqarena.utils import torchrun
from seqarena.utils.allocator import keep_large_blocks
from seqarena.utils.errors import InputError, NeedsOtherCommand, SeqarenaError
from seqarena.utils.termination import INTERRUPTED, exit_when_unresponsive
from seqarena.utils.version import __version__

_JSON = Annotated[bool, Option("--json", help="Print one JSON document; progress stays on standard error.")]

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
    """Which sequence model is better on this task, at equal cost? Start with: seqarena arena my_layer.py:build"""


def _add(
    name: str,
    show: Callable[[Any, Document], Iterable[Block]] | None = None,
    succeeded: Callable[[Any], bool] = lambda document: True,
    resumes: bool = False,
) -> None:
    """Without `show`, the function prints for itself. An error becomes one message and an exit status."""
    function = getattr(seqarena, name)

    def command(as_json: bool, **parsed: Any) -> None:
        arguments = arguments_of(function, parsed)
        if "show" in signature(function).parameters:
            arguments["show"] = not as_json
        try:
            with redirect_stdout(sys.stderr) if as_json else nullcontext():  # whatever a plug-in prints
                document = function(**arguments)
        except SeqarenaError as error:
            where = _where(arguments) if isinstance(error, NeedsOtherCommand) else ""
            echo(f"Error: {error}{where}", err=True)
            raise Exit(error.exit_status) from None
        except KeyboardInterrupt as interruption:
            same = "the same command without --force" if arguments.get("force") else "the same command again"
            advice = f" Run {same} to resume; finished runs are kept." if resumes else ""
            echo(f"{str(interruption) or 'Stopped.'}{advice}", err=True)
            raise Exit(INTERRUPTED) from None
        if as_json and not torchrun.rank():
            print(json.dumps(document, indent=2))
        elif show and not as_json:
            print_blocks(show(document, arguments))
        if not succeeded(document):
            raise Exit(1)

    flags = [*flags_of(function), Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=_JSON)]
    vars(command).update(__signature__=Signature(flags))
    command.__annotations__ = {flag.name: flag.annotation for flag in flags}
    summary = (getdoc(function) or "").partition("\n")[0]
    app.command(name, help=summary, short_help=summary)(command)


def _where(arguments: dict[str, Any]) -> str:
    given = (name for name in ("out", "device", "data_dir") if name in arguments)
    return "".join(f" --{name.replace('_', '-')} {shlex.quote(arguments[name])}" for name in given)


def _add_absent(name: str) -> None:
    @app.command(name, hidden=True, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
    def refuse() -> None:
        echo(f"Error: The command {name} is not available. {absent_wings()}", err=True)
        raise Exit(InputError.exit_status)


def _runs_are_done(document: Document) -> bool:
    """A dry run has none."""
    return all(run.get("status", "done") == "done" for run in document.get("runs", [document]))


_add("list", printing.show_list)
_add("info", printing.show_info)
_add("arena", succeeded=_runs_are_done, resumes=True)
_add("run", succeeded=_runs_are_done, resumes=True)
_add("compare", succeeded=_runs_are_done, resumes=True)
_add("scaling", succeeded=_runs_are_done, resumes=True)
_add("eval", succeeded=lambda document: _runs_are_done(document) and not document.get("unscored"))
_add("predict", printing.show_prediction)
_add("profile", succeeded=lambda found: all(p["status"] != "failed" for m in found["models"] for p in m["points"]))
_add("check", succeeded=lambda document: document["passed"])
_add("report")
_add("data", printing.show_data, lambda rows: all(row["ok"] for row in rows))
for _name, _command in COMMANDS.items():
    _add(_name, load(_command.show))
for _name in seqarena.__all__:
    if not hasattr(seqarena, _name):
        _add_absent(_name)


def main() -> None:
    keep_large_blocks()
    # Importing torch makes many objects that never die. Searching them for garbage, again and again as they come
    # and once more at the end, would take over a second.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it is tidied up after, like Ctrl-C
    exit_when_unresponsive()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # a console that lacks "±" must not cost the user a result
    app(prog_name="seqarena")
