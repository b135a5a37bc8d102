"""What the public functions return, and `--json` prints."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqarena.analysis.analysis import Analysis
    from seqarena.analysis.blocks import Block
    from seqarena.runs.folder import StoredRun

Document = dict[str, Any]


class Displayed(dict[str, Any]):
    """A document that a notebook shows as tables. A pickle or a copy of it is a plain dictionary."""

    def __init__(self, document: Any = (), blocks: "Callable[[], Iterable[Block]] | None" = None) -> None:
        super().__init__(document)
        self._blocks = blocks

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str | None:
        from seqarena.reporting.formats.templates import rendered

        return rendered("notebook", self._blocks()) if self._blocks else None


def run_result(run: "StoredRun") -> Document:
    from seqarena.reporting.notebook import run_blocks

    return Displayed(run_document(run), lambda: run_blocks(run.record, str(run.folder.path)))


def comparison_result(runs: Iterable["StoredRun"], analysis: "Analysis", page: Path, **more: Any) -> Document:
    from seqarena.reporting.formats.json_document import verdicts_of
    from seqarena.reporting.notebook import analysis_blocks

    document = {
        "runs": list(map(run_document, runs)),
        "verdicts": verdicts_of(analysis),
        "report": str(page.absolute()),
    }
    return Displayed(document | more, lambda: analysis_blocks(analysis, str(page), more.get("unscored", {})))


def run_document(run: "StoredRun") -> Document:
    record = run.record
    return {
        "status": record.status,
        "message": record.message,
        "path": str(run.folder.path.absolute()),
        "id": record.id,
        "task": record.spec.task.name,
        "model": record.label,
        "architecture": record.spec.model.name,
        "seed": record.spec.seed,
        "parameters": record.parameters,
        "form": record.form,
        "width": record.width,
        "layers": record.layers,
        "state_bytes": record.state_bytes,
        "selected_step": record.selected_step,
        "data": {
            split: provenance.model_dump() for split, provenance in (record.training.data | record.spec.data).items()
        },
        "context": record.scoring.context,
        "steps": record.steps,
        "pretrained": record.pretrained,
        **record.setup.model_dump(include={"tuning", "sweep"}),
        "influence": record.influence and record.influence.model_dump(),
        "warnings": record.warnings,
        "results": {
            name: result.model_dump(exclude={"sampling", "baseline_sampling"})
            for name, result in record.results.items()
        },
        "failed_sets": record.failed_sets,
    }
