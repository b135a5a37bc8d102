"""`run`, `compare`, `scaling` and `eval`. What needs torch is imported on the first call."""

import os
from collections.abc import Callable
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Annotated, ParamSpec, TypeVar

from seqarena.api.documents import Displayed, Document, comparison_result, run_result
from seqarena.core.overrides import user_overrides
from seqarena.core.registry import hook
from seqarena.models.lineup import plain
from seqarena.plugins.dependencies import imports_restored
from seqarena.study import options
from seqarena.study.options import (
    CompareOptions,
    Flag,
    Location,
    RunOptions,
    ScalingOptions,
    StudyOptions,
    Task,
    positional,
    switch,
)
from seqarena.study.request import EvalConfig, EvalRequest, Request, parse_request
from seqarena.study.scaling import scaling_request
from seqarena.utils import torchrun
from seqarena.utils.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")


def takes(options_class: Callable[P, T]) -> Callable[[Callable[[T], Document]], Callable[P, Document]]:
    """Gives a function the fields of its options as arguments."""

    def decorate(function: Callable[[T], Document]) -> Callable[P, Document]:
        @wraps(function)
        @imports_restored()
        def public(*args: P.args, **kwargs: P.kwargs) -> Document:
            return function(options_class(*args, **kwargs))

        vars(public)["__signature__"] = signature(options_class).replace(return_annotation=Document)
        return public

    return decorate


@takes(RunOptions)
def run(given: RunOptions) -> Document:
    """Train one model on one task, select on validation, and score it once. Repeat it to resume.

    `model` is a name, "file.py:build", "package.module:Class", a function `build(width, causal)`, "hf:NAME", or the
    folder of a run to start from. `set` holds fields, as `{"task.length": 100}` or `["task.length=100"]`, and `search`
    what `trials` may vary, as `{"train.lr": "log:1e-4..1e-2"}`. `show` prints the result's table. A finished run is
    returned as it is and an unfinished one is resumed, unless `force` is given. `dry_run` gives the plan instead.
    """
    request = parse_request(given)
    if given.dry_run:
        return _dry_run(request, given.show)
    from seqarena.study.driver import run_study
    from seqarena.study.trained.evaluation import open_trained

    path = _savable(given.save_predictions, given.task, given.overwrite)
    (stored,) = run_study(request)
    if path is not None and stored.record.status == "done" and not torchrun.rank():
        task, model = (each if callable(each) else None for each in (given.task, given.model))
        with open_trained(
            str(stored.folder.path), EvalRequest(task, {}, request.scope, model, given.device)
        ) as trained:
            hook("save_predictions", "--save-predictions")(trained, path, given.overwrite)
    return run_result(stored).shown(given.show)


@takes(CompareOptions)
def compare(given: CompareOptions) -> Document:
    """Compare models with one size, recipe and search of the rate, over several seeds, and write an HTML report.

    `tasks` may be a study file, which the other arguments override. `models` is "a,b", a list, or a map from labels to
    models; a suite has its own to fall back on. Fields under `models.LABEL.` apply to one entrant. `sweep` repeats it
    all for each value of a field, as in `{"task.length": [100, 200]}`, and several fields make a grid. The rest are as
    for `run`.
    """
    return _compared(parse_request(given), given)


@takes(ScalingOptions)
def scaling(given: ScalingOptions) -> Document:
    """Pretrain layers at a series of sizes, fit loss against compute, and say how much compute each one saves.

    `sizes` are parameters without embeddings, as "30k,100k,300k" or a list. Each size brings its depth, batch and share
    of tokens, so `params`, `steps`, `seconds`, `flops` and `search` are refused. The rate is searched at the two
    smallest and carried up; `check_rate` tests that at the largest. It returns what `compare` does, and `scaling`.
    """
    return _compared(scaling_request(given), given)


def _compared(request: Request, given: StudyOptions) -> Document:
    if given.dry_run:
        return _dry_run(request, given.show)
    from seqarena.analysis.analysis import analyse
    from seqarena.analysis.verdicts.commands import located
    from seqarena.reporting.formats.html import comparison_page
    from seqarena.study.driver import planning_device, run_study
    from seqarena.training.runtime.distributed import DistContext

    runs = run_study(request)
    analysis = analyse(list(map(located, runs)))
    dist = DistContext.join(planning_device(request))
    page = dist.on_main(lambda: comparison_page(request.out, request.name, analysis))
    return comparison_result(runs, analysis, page).shown(given.show)


@imports_restored()
def evaluate(
    run: Annotated[Location, positional("A run's folder, a folder of runs, or a pretrained model as hf:NAME.")],
    task: Annotated[Task | None, Flag("NAME", "Default: the task that the run trained on.")] = None,
    *,
    split: options.Split = None,
    limit: options.Limit = None,
    set: options.Set = None,
    config: options.ConfigFile = None,
    model: options.OwnModel = None,
    data_dir: options.DataDir = None,
    out: Annotated[Location | None, Flag("DIR", "Default: below the run's folder, or runs.")] = None,
    device: options.Device = None,
    force: options.Force = False,
    influence: Annotated[bool, switch("Also measure how much each earlier position moves the output.")] = False,
    save_predictions: options.SavePredictions = None,
    overwrite: options.Overwrite = False,
    show: bool = False,
) -> Document:
    """Score trained weights, perhaps on another split, length, context or task.

    `task`, `split` and fields under `task.` may differ from the run's. `model` says where a plug-in now lies. The
    score gets its own record: in `out`, or else below the run's folder ("runs" for a pretrained model).
    `influence` also measures how much each earlier position moves the output.

    Given a folder of runs, it scores each and compares them. It then returns what `compare` does, and `unscored`.
    """
    scope, overrides = EvalConfig.of(data_dir, split, limit), user_overrides(config, set)

    from seqarena.runs.folder import RunFolder
    from seqarena.study.trained.evaluation import open_trained, score

    root, home = Path(run).expanduser(), None if out is None else Path(out).expanduser()
    request = EvalRequest(plain(task), overrides, scope, model, device, home, force, influence)
    if root.is_dir() and not RunFolder(root).has_record:
        if save_predictions is not None or overwrite:
            raise InputError(f"Predictions are saved for one run, and {root} is a folder of runs. Name one in it.")
        return _evaluate_folder(root, request).shown(show)
    with open_trained(os.fspath(run), request) as trained:
        path = _savable(save_predictions, trained.plan.task.resources.path, overwrite)
        stored = score(trained, request)
        if path is not None and stored.record.status == "done" and not torchrun.rank():
            hook("save_predictions", "--save-predictions")(trained, path, overwrite)
    return run_result(stored).shown(show)


def _evaluate_folder(root: Path, request: EvalRequest) -> Displayed:
    from seqarena.analysis.analysis import analyse
    from seqarena.analysis.results_table import with_one_label_each
    from seqarena.reporting.formats.html import comparison_page
    from seqarena.runs.versions import told_apart
    from seqarena.study.trained.folder_evaluation import score_all, training_runs
    from seqarena.training.runtime.devices import choose_device
    from seqarena.training.runtime.distributed import DistContext

    runs, unscored = score_all(training_runs(root), request)
    analysis = analyse(with_one_label_each(told_apart([stored.record for stored in runs])))
    dist = DistContext.join(choose_device(request.device))
    page = dist.on_main(lambda: comparison_page(request.out or root, "eval", analysis))
    causes = {str(path.absolute()): cause for path, cause in unscored.items()}
    return comparison_result(runs, analysis, page, unscored=causes)


def _savable(given: Location | None, task: Task | None, overwrite: bool) -> Path | None:
    if given is None:
        if overwrite:
            raise InputError("--overwrite would have no effect: it needs --save-predictions. Leave it out.")
        return None
    from seqarena.tasks.resolve import data_path

    hook("require_savable", "--save-predictions")(Path(given).expanduser(), data_path(task), overwrite)
    return Path(given).expanduser()


def _dry_run(request: Request, show: bool) -> Document:
    from seqarena.reporting.dry_run import estimate_blocks
    from seqarena.study.dry_run.estimate import estimate_cost

    document = estimate_cost(request)
    return Displayed(document, lambda: estimate_blocks(document)).shown(show)
