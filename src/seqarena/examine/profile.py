"""Measures each model at each length, one fresh process for each point."""

import json
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import torch

from seqarena.core.config import parse_config
from seqarena.core.model import Predictor
from seqarena.core.overrides import Flat, merge, overrides_for, section
from seqarena.core.train_config import TrainConfig
from seqarena.examine.checks import preflight
from seqarena.examine.checks.harness.warmed_model import as_model
from seqarena.examine.checks.stepping import check_stepping
from seqarena.examine.device_choice import Workload, device_for, require_precision_on
from seqarena.examine.measures import cost
from seqarena.examine.measures.carried_state import UnseenState, carried_bytes
from seqarena.examine.measures.decoding import measure_decoding
from seqarena.examine.measures.memory import OVER_THE_LIMIT
from seqarena.examine.precision import autocast_fields
from seqarena.examine.sizing import allowed_parameters, fit_size
from seqarena.models.blueprint import Blueprint
from seqarena.models.lineup import Lineup, Model, labelled
from seqarena.models.resolve import find_architecture
from seqarena.plugins.loading import describe_plugin_error
from seqarena.runs.profile import Curve, Point, Profile
from seqarena.training.runtime import devices
from seqarena.utils.allocator import keep_large_blocks
from seqarena.utils.console import progress
from seqarena.utils.errors import InputError, SeqarenaError
from seqarena.utils.isolation import InFreshProcess, fresh_processes

_SIZE, _EMBEDDING = "100k", 32
_KILLED = -9
_CHECKED_LENGTH = 48
_SHARE_OF_TIMEOUT = 0.9  # decoding gives up here, so that the point keeps its other figures
_IMPORTS = __name__, "torch._dynamo", "numba"  # every optimiser loads the second. They take longer than most points


@dataclass(frozen=True)
class ProfileConfig:
    """What is the same for every point."""

    batch_size: int
    device: str | None
    memory: int | None
    seconds: float
    precision: str = "fp32"


@dataclass(frozen=True)
class _Profiled:
    """It is sent to other processes, which find its architecture again."""

    label: str
    model: Model
    causal: bool
    fields: Flat
    """Only those that were set."""

    def at(self, length: int) -> Blueprint:
        architecture, signature = find_architecture(self.model), cost.signature(length, self.causal)
        return Blueprint(architecture, architecture.fields(signature)(**self.fields), signature)


def profile_all(
    lineup: Lineup, lengths: Sequence[int], overrides: Flat, causal: bool, conditions: ProfileConfig
) -> Profile:
    device = devices.choose_device(conditions.device)
    models = labelled(lineup, lambda model: find_architecture(model).name)
    with fresh_processes(_IMPORTS) as apart:
        with devices.computing_on(device):
            prepared = [
                _prepare(label, model, asked, lengths[-1], causal, conditions, apart)
                for label, model in models.items()
                for asked in [overrides_for(label, overrides, list(models))]
            ]
            # A user's layer is run in other processes only, so nothing here can tell whether MPS suits it.
            if not any(sized.architecture.is_plugin for _, sized, _ in prepared):
                example = partial(cost.batch_of, 1, lengths[-1])
                workloads = [Workload(sized.build, example, conditions.batch_size) for _, sized, _ in prepared]
                if (faster := device_for(workloads, conditions.device, device)) != device:
                    device, conditions = faster, replace(conditions, device=str(faster))
        bound = [subject.label for subject, _, needs_bf16 in prepared if needs_bf16]
        conditions = replace(conditions, precision=_precision(overrides, bound, device))
        curves = []
        with progress("profiling", len(prepared) * len(lengths)) as bar:
            for subject, sized, _ in prepared:
                points: list[Point] = []
                for length in lengths:
                    if points and points[-1].status in ("out_of_memory", "timed_out", "skipped"):
                        points.append(Point(length=length, status="skipped", message="a shorter length was too much"))
                    else:
                        points.append(_isolated(subject, length, conditions, apart))
                    bar.status = f"{subject.label} at {length:,}: {points[-1].status.replace('_', ' ')}"
                    bar.advance()
                settings = sized.settings.model_dump(mode="json")
                curves.append(Curve(model=subject.label, causal=subject.causal, settings=settings, points=points))
    environment = devices.environment(device, conditions.precision == "tf32") | {"precision": conditions.precision}
    return Profile(batch_size=conditions.batch_size, environment=environment, models=curves)


def _precision(overrides: Flat, bound: Sequence[str], device: torch.device) -> str:
    """One for all, which is bf16 if any layers are `bound` to it."""
    if alone := [key for key in overrides if key.endswith(".train.precision")]:
        raise InputError(f"A profile has one precision for all models. Write train.precision in place of {alone[0]}.")
    asked = {"precision": overrides.get("train.precision", "bf16" if bound else "fp32")}
    recipe = parse_config(TrainConfig, asked, "train")
    if bound and recipe.precision != "bf16":
        raise InputError(f"{bound[0]} runs only in bf16. Set train.precision=bf16, or leave it out.")
    require_precision_on(device, recipe)
    return recipe.precision


def _prepare(
    label: str, model: Model, asked: Flat, longest: int, causal: bool, conditions: ProfileConfig, apart: InFreshProcess
) -> tuple[_Profiled, Blueprint, bool]:
    """At its size; and whether it runs only in bf16."""
    architecture, values = find_architecture(model), merge([{"params": _SIZE}, asked])
    for key in asked:
        if key not in ("params", "train.precision") and not key.startswith("model."):
            raise InputError(f"{key} has no effect on a profile, which has no task. Set fields under model.")
    signature = cost.signature(longest, causal and architecture.has_causal_form)
    fields = architecture.fields(signature)
    given = ({"embedding": _EMBEDDING} if "embedding" in fields.model_fields else {}) | section(values, "model")
    sized = Blueprint(architecture, parse_config(fields, given, "model"), signature)
    sized.refuse_idle(asked)
    with preflight.wrap_plugin_errors(architecture, signature):
        allowed_parameters(sized := fit_size(sized, values.get("params")), label)
    found: Flat = {}
    if architecture.is_plugin:  # it may end its process or hang, which its points will then show
        trial = partial(_tried, _Profiled(label, model, signature.causal, given), longest, values.get("params"))
        with suppress(subprocess.SubprocessError):
            found = json.loads(apart(partial(trial, conditions.device), conditions.seconds))
    sized = sized.changed(**found)
    causal = signature.causal and not getattr(sized.settings, "bidirectional", False)
    subject = _Profiled(label, model, causal, sized.settings.model_dump(exclude_unset=True))
    return subject, sized, bool(found.keys() - {"width"})


def _tried(subject: _Profiled, length: int, size: int | str | None, device_name: str | None) -> str:
    """As JSON, a width at which a user's layer runs, and the fields that put it in bf16 if it needs that."""
    with devices.computing_on(device := devices.choose_device(device_name)):
        sized = fit_size(subject.at(length), size, device)
        return json.dumps(sized.settings.model_dump(include={"width"}) | autocast_fields(sized, device, subject.fields))


def _isolated(subject: _Profiled, length: int, conditions: ProfileConfig, apart: InFreshProcess) -> Point:
    threads, deadline = torch.get_num_threads(), time.time() + _SHARE_OF_TIMEOUT * conditions.seconds
    try:
        answer = apart(
            lambda: _measure(subject, length, conditions, threads, deadline).model_dump_json(), conditions.seconds
        )
    except subprocess.TimeoutExpired:
        return Point(length=length, status="timed_out", message=f"over {conditions.seconds:g} s; raise --timeout")
    except subprocess.CalledProcessError as error:
        if error.returncode == OVER_THE_LIMIT:
            return Point(length=length, status="out_of_memory")
        if error.returncode == _KILLED:
            return Point(length=length, status="out_of_memory", message="the system ended its process")
        last = error.output.decode(errors="replace").strip().rpartition("\n")[2]
        message = f"its process ended with {error.returncode} {last}".strip()
        return Point(length=length, status="failed", message=message)
    return Point.model_validate_json(answer)


def _measure(subject: _Profiled, length: int, conditions: ProfileConfig, threads: int, deadline: float) -> Point:
    keep_large_blocks()
    torch.set_num_threads(threads)
    device, precision = devices.choose_device(conditions.device), conditions.precision
    try:
        with devices.computing_on(device):
            devices.reseed(device, 0)
            model = subject.at(length)
            predictor = model.build().to(device)
            point = cost.measure(predictor, conditions.batch_size, length, device, conditions.memory, precision)
            decoding = _decoding(predictor, model, device, deadline, precision)
            if "not_decoded" in decoding and model.architecture.is_plugin:
                decoding = {**decoding, **_carried(predictor, length, device)}
            return point.model_copy(update=decoding)
    except Exception as error:
        if devices.is_out_of_memory(error):
            return Point(length=length, status="out_of_memory")
        return Point(length=length, status="failed", message=_described(error))


def _decoding(predictor: Predictor, model: Blueprint, device: torch.device, deadline: float, precision: str) -> Flat:
    """The fields of a point. Whatever goes wrong here leaves its other figures standing."""
    if not (signature := model.signature).causal:
        return {"not_decoded": "it reads both ways, so it has no state"}
    if not predictor.steps:
        return {"not_decoded": "it has no step(x, state), so it has no state"}
    try:
        if model.architecture.is_plugin:  # a step that forgets would look small and quick
            checked = check_stepping(as_model(predictor, signature, device), min(_CHECKED_LENGTH, signature.max_length))
            if checked.passed is False:
                return {"not_decoded": "its step gives other outputs than its forward pass; run seqarena check"}
            if "signature" in checked.evidence:
                return {"not_decoded": f"it {checked.detail}"}
        inputs = torch.tensor(cost.tokens(1, signature.max_length), device=device)
        with cost.in_precision(precision, device):
            seconds, size = measure_decoding(predictor.eval(), inputs, deadline)
    except TimeoutError:
        return {"not_decoded": "its step ran out of time; raise --timeout"}
    except Exception as error:
        fault = "ran out of memory" if devices.is_out_of_memory(error) else f"fails ({_described(error)})"
        return {"not_decoded": f"its step {fault}"}
    return {"token_seconds": seconds, "state_bytes": size}


def _carried(predictor: Predictor, length: int, device: torch.device) -> Flat:
    """A layer on `scan` or our kernels, or a convolution, shows the size of its state without a `step`."""
    try:
        size = carried_bytes(predictor, length, device)
    except UnseenState as error:
        return {} if predictor.steps else {"not_decoded": str(error)}
    if size is None or predictor.steps:  # whose fault is then still the reason
        return {"state_bytes": size}
    return {
        "state_bytes": size,
        "not_decoded": "it has no step(x, state) to time; its state is its scans' and its window",
    }


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, SeqarenaError) else describe_plugin_error(error)
