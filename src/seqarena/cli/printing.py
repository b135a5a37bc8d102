"""What the smaller commands show of their results. Each is given the document and the command's arguments."""

from collections.abc import Iterator
from typing import Any

from seqarena.api.documents import Document
from seqarena.reporting.blocks import Block, Paragraph, TextTable


def show_list(entries: list[Document], arguments: Document) -> Iterator[Block]:
    yield TextTable.of_words(["name", "summary"], ([entry["name"], entry["summary"]] for entry in entries))


def show_info(document: Document, arguments: Document) -> Iterator[Block]:
    yield Paragraph(f"{document['name']}: {document['summary']}", "lead")
    if document["kind"] == "task":
        yield from _task(document)
    elif document["kind"] == "model":
        rows = ([field, _text(about["default"]), about["about"] or ""] for field, about in document["fields"].items())
        yield TextTable.of_words(["field", "default", "meaning"], rows)
        yield Paragraph("A task's preset may override these defaults.")
    if suite := document.get("suite"):
        yield Paragraph(f"The suite {document['name']} runs {', '.join(suite['tasks'])}.")
        yield Paragraph(
            f"Unless told otherwise it compares {', '.join(suite['models'])} under the preset {suite['preset']}."
        )


def _task(document: Document) -> Iterator[Block]:
    yield Paragraph(document["description"])
    if document["input"]:
        yield Paragraph(f"For predict, give {document['input']}.")
    yield Paragraph(
        f"Metrics: {', '.join(document['metrics'])}; the first selects and ranks. Baseline: {document['baseline']}."
    )
    presets, fields = document["presets"], document["fields"]
    names = dict.fromkeys([*(name for values in presets.values() for name in values if name not in fields), *fields])
    rows = []
    for name in names:
        field = fields.get(name, {"default": "", "about": ""})
        rows.append(
            [name, *(_text(values.get(name, field["default"])) for values in presets.values()), field["about"] or ""]
        )
    yield TextTable.of_words(["field", *presets, "meaning"], rows)
    yield Paragraph("These are the task's defaults; a model may need others, and its run record has them all.")
    if published := document["published"]:
        values = ", ".join(f"{model} {value}" for model, value in published["values"].items())
        yield Paragraph(
            f"Published {published['metric']} ({published['setting']}): {values}. Source: {published['source']}."
        )
        if "caveat" in published:
            yield Paragraph(published["caveat"])


def _text(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(list(value) if isinstance(value, tuple) else value)


def show_data(rows: list[Document], arguments: Document) -> Iterator[Block]:
    yield TextTable.of_words(
        ["data set", "state", "detail"], ([row["name"], row["state"], row["detail"]] for row in rows)
    )
    for row in rows if "name" in arguments else ():
        yield Paragraph(f"Licence: {row['licence']}\nCite: {row['citation']}")


def show_prediction(document: Document, arguments: Document) -> Iterator[Block]:
    if document["note"]:
        yield Paragraph(document["note"])
    if "continuation" in document:
        yield Paragraph(arguments["input"] + document["continuation"])
        return
    yield Paragraph(f"answer:   {_visible(document['answer'])}")
    if document["expected"] is not None:
        yield Paragraph(f"expected: {document['expected']}")
    if "probabilities" in document:
        yield Paragraph(
            "likeliest: " + ", ".join(f"{_visible(k)} {p:.1%}" for k, p in document["probabilities"].items())
        )


def _visible(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return str(value).strip() or repr(value)
