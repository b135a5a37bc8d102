"""Whether every parameter is trained, and whether the module survives being copied, saved and loaded."""

import copy
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor, nn

from seqarena.examine.checks.harness.dependence import RANDOM
from seqarena.examine.checks.harness.target import COARSE, CheckTarget, LayerTarget, gap
from seqarena.examine.checks.result import CheckResult
from seqarena.examine.faults import describe_fault
from seqarena.runs.tensors import load_tensors, save_tensors

_SHORT = 33
_NAMED = 3


def _own_name(target: CheckTarget, name: str) -> str:
    return name.removeprefix("layer.") if isinstance(target, LayerTarget) else name


def _parameters_behind(y: Tensor) -> set[nn.Parameter]:
    seen, waiting = set(), [y.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {leaf for node in seen if isinstance(leaf := getattr(node, "variable", None), nn.Parameter)}


@torch.enable_grad()
def _strays(target: CheckTarget) -> set[nn.Parameter]:
    """The parameters that a training pass uses, and the module does not list."""
    y = target.track(target.random_inputs(2, target.usable_length(_SHORT)), training=True)
    return _parameters_behind(y) - set(target.module.parameters())


def check_parameters(target: CheckTarget, idle: Collection[nn.Parameter]) -> CheckResult:
    """`idle` are those that a trial of training gave no gradient."""
    unused = {_own_name(target, name): p.numel() for name, p in target.module.named_parameters() if p in idle}
    if unused:
        more = f" and {len(unused) - _NAMED} more" if len(unused) > _NAMED else ""
        return CheckResult(
            False,
            f"has {sum(unused.values()):,} parameters that get no gradient, in {', '.join([*unused][:_NAMED])}{more}",
            "They count towards its size and do nothing. Use them or remove them, and look for detach or .data.",
            {"names": [*unused]},
        )
    if strays := _strays(target):
        count = sum(stray.numel() for stray in strays)
        return CheckResult(
            False,
            f"uses {count:,} parameters that it does not register",
            "They are not counted, trained or saved. Keep them in an nn.ModuleList or nn.ParameterList, not in a list.",
            {"unregistered": count},
        )
    return CheckResult(True, "gives every trainable parameter a gradient")


def check_copying(target: CheckTarget) -> CheckResult:
    _strays(target)  # a training pass, which may leave a tensor behind that cannot be copied
    try:
        twin = replace(target, module=copy.deepcopy(target.module))
    except Exception as error:
        return CheckResult(
            False,
            f"cannot be copied after a training pass ({describe_fault(error).partition('. ')[0]})",
            "It keeps a computed tensor as an attribute. Detach it; in place of nn.utils.weight_norm, use the one in "
            "nn.utils.parametrizations.",
        )
    if not target.varies(seed=0) and (share := _disagreement(target, twin)):
        cause = "Look at its __deepcopy__, __getstate__ and __setstate__."
        return CheckResult(
            False, f"has a copy whose outputs differ by {share:.2g} of their size", cause, {"share": share}
        )
    if _strays(twin) & set(target.module.parameters()):
        return CheckResult(
            False,
            "has a copy that still computes with the original's parameters",
            "A lambda or a hook holds on to the original. Make it a method.",
        )
    return CheckResult(True, "survives copy.deepcopy")


def check_save_load(target: CheckTarget, seed: int) -> CheckResult:
    """Its weights go through a run's file format into a module that is built from `seed`."""
    assert target.rebuild is not None
    fresh = target.rebuild(seed)
    used, new = target.module.state_dict(), fresh.module.state_dict()
    for key, value in used.items():
        name = _own_name(target, key)
        if not isinstance(value, Tensor):
            cause = "Checkpoints hold tensors only. Register it as a buffer."
            return CheckResult(False, f"saves '{name}', which is no tensor", cause, {"name": name})
        if key not in new or (not nn.parameter.is_lazy(new[key]) and new[key].shape != value.shape):
            return CheckResult(
                False,
                f"creates or resizes '{name}' while it runs, so its checkpoints could not be loaded",
                "Make parameters in __init__, and register caches with persistent=False.",
                {"name": name},
            )
    with TemporaryDirectory() as folder:
        save_tensors(Path(folder, "weights"), used, {})
        fresh.module.load_state_dict(load_tensors(Path(folder, "weights"))[0])
    if target.varies(seed=0):
        return RANDOM
    if share := _disagreement(target, fresh):
        return CheckResult(
            False,
            f"is not the same once saved and loaded: its outputs differ by {share:.2g} of their size",
            "Something that it draws, measures or caches is missing from its state_dict. Register it as a buffer, or "
            "compute it afresh.",
            {"share": share},
        )
    return CheckResult(True, "gives the same outputs once saved and loaded into a new build")


def _disagreement(target: CheckTarget, other: CheckTarget) -> float:
    x = target.random_inputs(2, target.usable_length(_SHORT))
    share = gap(target(x), other(x))
    return share if share > COARSE else 0.0
