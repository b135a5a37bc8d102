"""What `score` returns, as tables."""

from collections.abc import Iterator

from seqarena.api.documents import Document
from seqarena.reporting.blocks import Paragraph, TextTable

_TEST_HEADER = ["difference", "95% interval", "p", "test"]
_INTERVALS = Paragraph("Intervals count the choice of test examples alone, and not how training varies with the seed.")


def score_blocks(document: Document, against: object) -> Iterator[TextTable | Paragraph]:
    if "models" in document:
        yield from _several_models(document)
        return
    parts = {"all": document} | document.get("groups", {})
    lead = ["group"] * (len(parts) > 1)
    trivial = next(iter(document["results"].values()))["baseline"] if "results" in document else None
    header = [*lead, "metric", "value", "95% interval", *["baseline"] * bool(trivial), "targets"]
    yield TextTable("", header, list(_values(parts, trivial)))
    if "comparison" in document:
        header = [*lead, "metric", "other", *_TEST_HEADER]
        yield TextTable(f"Against {against}, on the same rows:", header, list(_differences(parts)))
    yield _INTERVALS
    if "results" in document:
        metric, (main, *others) = next(iter(document["metrics"])), document["results"].items()
        if others:
            rows = [[name, _number(each["metrics"][metric]), f"{each['count']:,}"] for name, each in others]
            yield TextTable("", ["set", metric, "targets"], rows)
        flags = [word for word, key in (("at chance", "at_chance"), ("PARTIAL", "partial")) if main[1][key]]
        about = ", ".join([f"{main[0]} split", f"{document['data'][main[0]]['origin']} data", *flags])
        yield Paragraph(f"{document['task']}: {about}.\nFiled as external in {document['path']}")


def _several_models(document: Document) -> Iterator[TextTable | Paragraph]:
    header = ["model", *["group"] * ("groups" in document), "metric", "value", "95% interval", "targets"]
    parts = {name: {"all": own} | own.get("groups", {}) for name, own in document["models"].items()}
    yield TextTable("", header, [[name, *row] for name, own in parts.items() for row in _values(own, None)])
    rows = [[pair["model"], pair["rival"], pair["metric"], *_test(pair)] for pair in document["pairs"]]
    caption = "Each pair, on the same rows" + "; p has Holm's correction" * (len(parts) > 2)
    yield TextTable(f"{caption}:", ["model", "against", "metric", *_TEST_HEADER], rows)
    yield _INTERVALS


def _number(value: float | None) -> str:
    from seqarena.runs.outcome import number

    return "–" if value is None else number(value)


def _range(interval: tuple[float, float] | None) -> str:
    return " to ".join(map(_number, interval)) if interval else "–"


def _test(found: Document) -> list[str]:
    return [_number(found["difference"]), _range(found["interval"]), f"{found['p_value']:.2g}", found["test"]]


def _values(parts: dict[str, Document], trivial: dict[str, float] | None) -> Iterator[list[str]]:
    for group, part in parts.items():
        for name in parts["all"]["metrics"]:
            baseline = [_number(trivial.get(name)) if part is parts["all"] else ""] if trivial else []
            figures = [_number(part["metrics"].get(name)), _range(part["intervals"].get(name)), *baseline]
            yield [*[group] * (len(parts) > 1), name, *figures, f"{part['count']:,}"]


def _differences(parts: dict[str, Document]) -> Iterator[list[str]]:
    for group, part in parts.items():
        for name, found in part.get("comparison", {}).items():
            yield [*[group] * (len(parts) > 1), name, _number(found["other"]), *_test(found)]


def show_score(document: Document, arguments: Document) -> Iterator[TextTable | Paragraph]:
    return score_blocks(document, arguments.get("against"))


def show_export(document: Document, arguments: Document) -> Iterator[Paragraph]:
    inputs, targets, sets = document["inputs"], document["targets"], len(document["sets"])
    split = f"{document['split']} split" + f" in {sets} sets" * (sets > 1)
    what = f"{document['count']:,} examples of {document['task']}, {split}, {document['data']['origin']} data"
    yield Paragraph(f"{arguments['to']}: {what}.")
    yield Paragraph(
        f"Inputs are {inputs['kind']} ({inputs['size']:,}), and targets {targets['kind']} ({targets['size']:,})."
    )
    if document["causal"]:
        yield Paragraph("A target must be predicted without the inputs that come after its position.")
