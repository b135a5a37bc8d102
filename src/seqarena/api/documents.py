"""What the public functions return, and `--json` prints."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqarena.runs.folder import StoredRun

Document = dict[str, Any]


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
        "results": {name: result.model_dump(exclude={"sampling"}) for name, result in record.results.items()},
        "failed_sets": record.failed_sets,
    }
