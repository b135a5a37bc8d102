"""Scores a trained model on its task's sets, once it has passed the checks that need its weights."""

import time
from dataclasses import replace

import torch

from seqarena.core.model import Predictor
from seqarena.examine.checks.carrying import stepping_fault
from seqarena.examine.checks.preflight import check_after_training
from seqarena.examine.measures.carried_state import UnseenState, carried_bytes
from seqarena.examine.measures.decoding import Positions, state_after, state_bytes
from seqarena.examine.measures.trace import take_trace
from seqarena.plugins.loading import describe_plugin_error
from seqarena.runs.record import RunRecord
from seqarena.study.breakdown import BreakingDown
from seqarena.study.planning.planner import Plan
from seqarena.training.evaluator import Diverged, Evaluator
from seqarena.training.runtime import devices
from seqarena.utils.console import warn
from seqarena.utils.errors import CheckFailed, SeqarenaError
from seqarena.utils.transfer import to_device
from seqarena.utils.watchdog import Stalled

_NOT_FINITE = "diverged: the score is not finite"


def scored(record: RunRecord, plan: Plan, evaluator: Evaluator, title: str) -> RunRecord:
    started, predictor, device, scope = time.perf_counter(), evaluator.predictor, evaluator.device, plan.scope
    check_after_training(predictor, plan.architecture, plan.task, device)
    # A carried model is scored through `step`, which the checks of `forward` say nothing about.
    is_in_doubt = plan.architecture.is_plugin and plan.architecture.may_carry and plan.carries
    if is_in_doubt and (fault := stepping_fault(predictor, plan.signature, device)):
        raise CheckFailed(f"{plan.label} cannot carry its state: {fault}. Correct it, or set task.history=windows.")
    devices.reseed(device, record.spec.seed, 0)  # for a layer that draws numbers even in evaluation
    main, *further = plan.task.eval_sets(scope.split, scope.limit)
    if record.setup.is_trial:  # a search reads nothing else
        on_sample = replace(evaluator, task=plan.task.sampled(main, scope.limit))
        result = on_sample.score(main, scope.limit, with_sampling=on_sample.task is plan.task)
        return record.updated(results=record.results | {main: result})
    breaking_down = BreakingDown.of(evaluator, record, plan)
    results, failed = {main: (breaking_down or evaluator).score(main, scope.limit)}, {}
    for name in further:
        try:
            results[name] = evaluator.score(name, scope.limit)
        except Exception as error:
            failed[name] = _cause_on_further_set(error, plan, evaluator.dist.world_size)
            warn(f"{title}: {name} has no score ({failed[name]}). Its other sets stand.")
    trace = take_trace(predictor, plan.task, scope.split, device)
    state_size = _state_size(predictor, plan, device)
    # Last, since a layer may keep something of windows longer than it was built for.
    parts = breaking_down.parts(results[main], plan, title) if breaking_down else {}
    results |= {name: result for name, result in parts.items() if result}
    failed |= {name: _NOT_FINITE for name, result in parts.items() if not result}
    return record.updated(
        results=record.results | results,
        failed_sets=failed,
        trace=trace,
        cost=record.cost.updated(eval_seconds=record.cost.eval_seconds + time.perf_counter() - started),
        state_bytes=state_size,
        embedding_parameters=predictor.count_embedding_parameters(),
    )


def _cause_on_further_set(error: Exception, plan: Plan, processes: int) -> str:
    """Raises what is no fault of that set alone."""
    if isinstance(error, Diverged):
        return _NOT_FINITE
    # A hang would be waited for on every set of every seed, and other processes would wait for this one.
    if processes > 1 or isinstance(error, Stalled | SeqarenaError):
        raise error
    if devices.is_out_of_memory(error):
        return "out of memory"
    if not plan.architecture.is_plugin:
        raise error
    return f"failed: {describe_plugin_error(error)}"


def _state_size(predictor: Predictor, plan: Plan, device: torch.device) -> int | None:
    """In bytes. Running out of memory here must not cost the run its score."""
    if not (plan.task.measures_state and (predictor.steps or plan.architecture.is_plugin)):
        return None
    try:
        example = to_device(plan.task.example_for_state(plan.scope.split), device)
        if plan.architecture.is_plugin:
            return _users_state_size(predictor, example, plan, device)
        return state_bytes(state_after(predictor.eval(), example))
    except Exception as error:
        if not devices.is_out_of_memory(error):
            raise
    warn(f"{plan.title}: the size of its state is not measured, since that ran out of memory.")
    return None


def _users_state_size(predictor: Predictor, example: Positions, plan: Plan, device: torch.device) -> int | None:
    """Its `step` counts only if it equals `forward`, which earned the score."""
    fault = None
    try:
        if predictor.steps and not (fault := stepping_fault(predictor.eval(), plan.signature, device)):
            return state_bytes(state_after(predictor.eval(), example))
    except Stalled:
        raise
    except Exception as error:
        fault = f"its step fails ({describe_plugin_error(error)})"
    try:
        if (size := carried_bytes(predictor, example.shape[1], device)) is not None:
            return size
    except UnseenState as error:
        fault = fault or str(error)
    if fault:
        warn(f"{plan.title}: the size of its state is not measured, since {fault}.")
    return None
