"""`list` and `info`."""

import inspect
from typing import TYPE_CHECKING, Annotated, Any

from seqarena.api.documents import Document
from seqarena.core.overrides import merge
from seqarena.core.registry import MODEL_ENTRY_POINTS, MODELS, TASK_ENTRY_POINTS, TASKS, absent_wings
from seqarena.plugins.dependencies import imports_restored
from seqarena.plugins.loading import advertised
from seqarena.presets import library
from seqarena.study.options import positional
from seqarena.study.planning.dial import as_dialled
from seqarena.utils.errors import unknown_name

if TYPE_CHECKING:
    from seqarena.core.config import Config


def list_names(kind: Annotated[str, positional("tasks, models or suites.")]) -> list[Document]:
    """List the tasks, models or suites, each with its name and a summary."""
    if kind in ("tasks", "models"):
        ours, group = (TASKS, TASK_ENTRY_POINTS) if kind == "tasks" else (MODELS, MODEL_ENTRY_POINTS)
        summaries = {name: entry.summary for name, entry in ours.items()}
        summaries |= {name: f"Plug-in {place}" for name, place in advertised(group).items() if name not in ours}
    elif kind == "suites":
        summaries = {name: suite.summary for name, suite in library.suites().items()}
    else:
        raise unknown_name("kind", kind, ("tasks", "models", "suites"))
    return [{"name": name, "summary": summary} for name, summary in summaries.items()]


@imports_restored()
def info(name: Annotated[str, positional("A task, model, plug-in or suite.")]) -> Document:
    """Describe a task, a model, a plug-in or a suite: its fields, presets and published results."""
    suite = library.suites().get(name)
    as_suite = {"suite": vars(suite)} if suite else {}
    if name in TASKS:
        return _task(name)
    if name in MODELS or ":" in name or name.endswith(".py") or "+" in name or name in advertised(MODEL_ENTRY_POINTS):
        return _model(name) | as_suite  # "tcn" is both
    if suite:
        return {"name": name, "kind": "suite", "summary": suite.summary} | as_suite
    if name in advertised(TASK_ENTRY_POINTS):
        return _task(name)
    raise unknown_name("task, model or suite", name, [*TASKS, *MODELS, *library.suites()], absent_wings())


def _task(name: str) -> Document:
    from seqarena.core.task import Resources
    from seqarena.core.train_config import recipe_class
    from seqarena.tasks.resolve import find_task

    found = find_task(name)
    kind, presets = found.kind, found.presets
    # A plug-in's metrics follow from its data.
    scored = kind if name in TASKS else kind(kind.config_class(), Resources())
    return {
        "name": name,
        "kind": "task",
        "summary": TASKS[name].summary if name in TASKS else "Plug-in",
        "description": " ".join((inspect.getdoc(kind) or "").split()),
        "metrics": [metric.name for metric in scored.metrics],
        "baseline": scored.baseline,
        "input": getattr(scored, "input_form", None),
        "fields": _fields(kind.config_class, "task") | _fields(recipe_class(kind), "train"),
        "presets": {name: as_dialled(merge(library.preset_layers(presets, name, "")[0])) for name in library.PRESETS},
        "published": library.published(presets),
    }


def _model(name: str) -> Document:
    from seqarena.core.signature import Signature, Tokens
    from seqarena.models.resolve import find_architecture

    architecture = find_architecture(name, "text-classification")
    # Such a task would have every field that a model can have.
    fields = architecture.fields(Signature(Tokens(2), Tokens(2), max_length=1, pooled=True))
    summary = MODELS[name].summary if name in MODELS else "Pretrained" if architecture.pretrained else "Plug-in"
    summary = summary if architecture.is_plugin or architecture.pretrained or name in MODELS else "Hybrid"
    return {"name": architecture.name, "kind": "model", "summary": summary, "fields": _fields(fields, "model")}


def _fields(settings: type["Config"], section: str) -> dict[str, dict[str, Any]]:
    from seqarena.core.neutral import stored_only

    return {
        f"{section}.{name}": {"default": None if field.is_required() else field.default, "about": field.description}
        for name, field in settings.model_fields.items()
        if name not in stored_only(settings)
    }
