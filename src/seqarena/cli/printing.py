"""Prints what the smaller commands return. Each is given the document and the command's arguments."""

from typing import Any

from seqarena.analysis.blocks import Paragraph
from seqarena.api.documents import Document
from seqarena.own_data.scoring.printing import score_blocks
from seqarena.reporting.console import say, show_table


def show_list(entries: list[Document], arguments: Document) -> None:
    show_table(["name", "summary"], ([entry["name"], entry["summary"]] for entry in entries))


def show_info(document: Document, arguments: Document) -> None:
    say(f"{document['name']}: {document['summary']}", "bold")
    if document["kind"] == "task":
        _show_task(document)
    elif document["kind"] == "model":
        say()
        rows = ([field, _text(about["default"]), about["about"] or ""] for field, about in document["fields"].items())
        show_table(["field", "default", "meaning"], rows)
        say("\nA task's preset may override these defaults.")
    if suite := document.get("suite"):
        say(f"\nThe suite {document['name']} runs {', '.join(suite['tasks'])}.")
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


def show_data(rows: list[Document], arguments: Document) -> None:
    show_table(["data set", "state", "detail"], ([row["name"], row["state"], row["detail"]] for row in rows))
    for row in rows if "name" in arguments else ():
        say(f"\nLicence: {row['licence']}\nCite: {row['citation']}")


def show_prediction(document: Document, arguments: Document) -> None:
    if document["note"]:
        say(document["note"])
    if "continuation" in document:
        say(arguments["input"] + document["continuation"])
        return
    say(f"answer:   {_visible(document['answer'])}")
    if document["expected"] is not None:
        say(f"expected: {document['expected']}")
    if "probabilities" in document:
        say("likeliest: " + ", ".join(f"{_visible(k)} {p:.1%}" for k, p in document["probabilities"].items()))


def _visible(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return str(value).strip() or repr(value)


def show_score(document: Document, arguments: Document) -> None:
    for index, block in enumerate(score_blocks(document, arguments.get("against"))):
        if index:
            say()
        if isinstance(block, Paragraph):
            say(block.text)
            continue
        if block.caption:
            say(block.caption)
        show_table(block.header, block.rows, numeric=True)


def show_export(document: Document, arguments: Document) -> None:
    inputs, targets, sets = document["inputs"], document["targets"], len(document["sets"])
    say(
        f"{arguments['to']}: {document['count']:,} examples of {document['task']}, "
        f"{arguments.get('split', 'test')} split"
        f"{f' in {sets} sets' * (sets > 1)}, {document['data']['origin']} data."
    )
    say(f"Inputs are {inputs['kind']} ({inputs['size']:,}), and targets {targets['kind']} ({targets['size']:,}).")
    if document["causal"]:
        say("A target must be predicted without the inputs that come after its position.")


def show_submission(document: Document, arguments: Document) -> None:
    say(f"Wrote {', '.join(name for name, run in document['files'].items() if run)} to {document['path']}")
