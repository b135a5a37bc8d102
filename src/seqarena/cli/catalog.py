"""The commands that say what there is."""

from typing import Annotated, Any

from typer import Argument

import seqarena
from seqarena.api.documents import Document
from seqarena.cli import options
from seqarena.cli.output import answer
from seqarena.reporting.console import say, show_table


def list_names(kind: Annotated[str, Argument(help="tasks, models or suites.")], json: options.Json = False) -> None:
    """List the tasks, models or suites."""
    entries = answer(lambda: seqarena.list(kind), json)
    if not json:
        show_table(["name", "summary"], ([entry["name"], entry["summary"]] for entry in entries))


def info(name: Annotated[str, Argument(help="A task, model, plug-in or suite.")], json: options.Json = False) -> None:
    """Show a task's or model's fields, presets and published results."""
    document = answer(lambda: seqarena.info(name), json)
    if json:
        return
    say(f"{document['name']}: {document['summary']}", "bold")
    if document["kind"] == "task":
        _show_task(document)
    elif document["kind"] == "model":
        say()
        rows = ([field, _text(about["default"]), about["about"] or ""] for field, about in document["fields"].items())
        show_table(["field", "default", "meaning"], rows)
        say("\nA task's preset may override these defaults.")
    if suite := document.get("suite"):
        say(f"\nThe suite {name} runs {', '.join(suite['tasks'])}.")
        say(f"Unless told otherwise it compares {', '.join(suite['models'])} under the preset {suite['preset']}.")
        for task, models in suite["models_by_task"].items():
            say(f"On {task} it compares {', '.join(models)}.")


def _show_task(document: Document) -> None:
    say(document["description"])
    if document["input"]:
        say(f"For predict, give {document['input']}.")
    say(f"Metrics: {', '.join(document['metrics'])}; the first selects and ranks. Baseline: {document['baseline']}.\n")
    presets, fields = document["presets"], document["fields"]
    names = dict.fromkeys([*(name for values in presets.values() for name in values if name not in fields), *fields])
    rows = []
    for name in names:
        field = fields.get(name, {"default": "", "about": ""})
        rows.append([name, *(_text(values.get(name, field["default"])) for values in presets.values()), field["about"]])
    show_table(["field", *presets, "meaning"], rows)
    say("\nThese are the task's defaults; a model may need others, and its run record has them all.")
    if published := document["published"]:
        values = ", ".join(f"{model} {value}" for model, value in published["values"].items())
        say(f"Published {published['metric']} ({published['setting']}): {values}. Source: {published['source']}.")
        if "caveat" in published:
            say(published["caveat"])


def _text(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(list(value) if isinstance(value, tuple) else value)
