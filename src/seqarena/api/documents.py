"""What the public functions return, and `--json` prints."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from seqarena.reporting.blocks import Block, Paragraph
from seqarena.utils import torchrun

if TYPE_CHECKING:
    from seqarena.analysis.analysis import Analysis
    from seqarena.runs.folder import StoredRun

Document = dict[str, Any]


class Displayed(dict[str, Any]):
    """A document that a terminal and a notebook show as tables. A pickle or a copy of it is a plain dictionary."""

    def __init__(self, document: Any = (), blocks: Callable[[], Iterable[Block]] | None = None) -> None:
        super().__init__(document)
        self._blocks = blocks

    def shown(self, show: bool) -> Self:
        """Of the processes of one command, only the first prints."""
        from seqarena.reporting.formats.terminal import print_blocks

        if show and self._blocks and not torchrun.rank():
            print_blocks(self._blocks())
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str | None:
        from seqarena.reporting.formats.html import html

        return html("", self._blocks(), "notebook") if self._blocks else None


def run_result(run: "StoredRun") -> Displayed:
    from seqarena.reporting.summary import run_blocks

    return Displayed(run_document(run), lambda: run_blocks(run))


def comparison_result(runs: Iterable["StoredRun"], analysis: "Analysis", page: Path, **more: Any) -> Displayed:
    from seqarena.reporting.formats.json_document import verdicts_of
    from seqarena.reporting.scaling import scaling_documents
    from seqarena.reporting.summary import analysis_blocks

    unscored = [Paragraph(f"{path} was not scored: {why}", "caution") for path, why in more.get("unscored", {}).items()]
    others = f"\nOther formats: {Path(more['files'][0]).parent}" if more.get("files") else ""
    closing = [*unscored, Paragraph(f"Report: {page}{others}", "quiet")]
    document = {
        "runs": list(map(run_document, runs)),
        "verdicts": verdicts_of(analysis),
        "report": str(page.absolute()),
    }
    if analysis.scalings:
        more["scaling"] = scaling_documents(analysis.scalings)
    return Displayed(document | more, lambda: [*analysis_blocks(analysis), *closing])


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
        "non_embedding_parameters": record.non_embedding_parameters,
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
