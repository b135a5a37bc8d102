"""`run`, `compare` and `eval`. What needs torch is imported on the first call."""

import os
from collections.abc import Sequence
from pathlib import Path

from seqarena.api.documents import Document, run_document
from seqarena.presets.library import DEFAULT_PRESET
from seqarena.study.request import (
    MAX_SEED,
    MAX_SEEDS,
    Contest,
    Entrant,
    Location,
    Model,
    Models,
    Overrides,
    Scope,
    plan_contests,
    require_range,
    user_layers,
)


def run(
    task: str,
    model: Model,
    *,
    preset: str | None = None,
    params: int | str | None = None,
    seed: int = 0,
    steps: int | None = None,
    set: Overrides | None = None,
    config: Location | None = None,
    data_dir: Location | None = None,
    out: Location = "runs",
    split: str = "test",
    limit: int | None = None,
    device: str | None = None,
    force: bool = False,
    show: bool = False,
) -> Document:
    """Train one model on one task, select on validation, and score `split` once.

    `model` is a name, "file.py:build", "package.module:Class", or a function `build(width, causal)`.
    `set` holds fields, as `{"task.length": 100}` or `["task.length=100"]`. `show` prints the result's table.
    A finished run is returned as it is and an unfinished one is resumed, unless `force` is given.
    """
    require_range("--seed", seed, 0, MAX_SEED)
    scope, layers = Scope.of(data_dir, split, limit), user_layers(config, set, params, steps)

    from seqarena.reporting.terminal import show_run
    from seqarena.study.comparison import run_all

    contest = Contest(task, preset or DEFAULT_PRESET, [Entrant(model)])
    (stored,) = run_all([contest], [seed], layers, scope, Path(out).expanduser(), device, force)
    if show:
        show_run(stored)
    return run_document(stored)


def compare(
    tasks: str | Sequence[str],
    models: Models | None = None,
    *,
    preset: str | None = None,
    params: int | str | None = None,
    seeds: int = 3,
    seed: int = 0,
    steps: int | None = None,
    set: Overrides | None = None,
    config: Location | None = None,
    data_dir: Location | None = None,
    out: Location = "runs",
    split: str = "test",
    limit: int | None = None,
    device: str | None = None,
    force: bool = False,
    show: bool = False,
) -> Document:
    """Run every model on every task or suite for `seeds` seeds, counting from `seed`, and write one HTML page.

    `models` is "a,b", a list, or a map from labels to models; a suite has its own to fall back on. Fields under
    `models.LABEL.` apply to one entrant. The other arguments are those of `run`.
    """
    require_range("--seeds", seeds, 1, MAX_SEEDS)
    require_range("--seed", seed, 0, MAX_SEED - seeds + 1)
    names = [tasks] if isinstance(tasks, str) else tasks
    contests = plan_contests(names, models, preset)
    scope, layers = Scope.of(data_dir, split, limit), user_layers(config, set, params, steps)

    from seqarena.reporting.page import comparison_page
    from seqarena.reporting.terminal import show_report
    from seqarena.study.comparison import run_all

    folder = Path(out).expanduser()
    runs = run_all(contests, range(seed, seed + seeds), layers, scope, folder, device, force)
    records = [stored.record for stored in runs]
    page = comparison_page(folder, names, records)
    if show:
        show_report(records, page)
    return {"runs": [run_document(stored) for stored in runs], "report": str(page.absolute())}


def evaluate(
    run: Location,
    task: str | None = None,
    *,
    split: str = "test",
    limit: int | None = None,
    set: Overrides | None = None,
    config: Location | None = None,
    model: Model | None = None,
    data_dir: Location | None = None,
    out: Location | None = None,
    device: str | None = None,
    force: bool = False,
    show: bool = False,
) -> Document:
    """Score a finished run's weights, or the pretrained language model "hf:NAME", without training.

    `task`, `split` and fields under `task.` may differ from the run's. `model` says where a plug-in now lies. The
    score gets its own record: in `out`, or else below the run's folder ("runs" for a pretrained model).
    """
    scope, layers = Scope.of(data_dir, split, limit), user_layers(config, set, None, None)

    from seqarena.reporting.terminal import show_run
    from seqarena.study.rescoring import open_trained, score

    with open_trained(os.fspath(run), task, layers, scope, model, device) as trained:
        stored = score(trained, None if out is None else Path(out).expanduser(), force)
    if show:
        show_run(stored)
    return run_document(stored)
