"""Whether it runs at awkward shapes and in mixed precision."""

import warnings

import torch

from seqarena.examine.checks.harness.target import CheckTarget
from seqarena.examine.checks.result import CheckResult
from seqarena.examine.faults import describe_fault
from seqarena.examine.measures.work import without_onednn

_SHORT = 33
_HALF_TOLERANCE = 0.1  # bfloat16 keeps three digits, and a deep model loses one more


def check_lengths(target: CheckTarget) -> CheckResult:
    shapes = [(2, length, training) for length in target.lengths for training in (False, True)]
    for rows, length, training in [*shapes, (1, target.usable_length(_SHORT), False)]:
        try:
            if target(target.random_inputs(rows, length), training=training).isfinite().all():
                continue
            fault, cause = "its outputs are not finite", "Look for a softmax or a variance over too few positions."
        except Exception as error:
            fault = describe_fault(error)
            cause = (
                "Pad to a multiple of any chunk or stride and cut the result back, and give irfft its length."
                if rows > 1
                else "Look for a squeeze() that names no dimension."
            )
        where = f"at length {length:,}" if rows > 1 else "on a batch of one"
        evidence = {"length": length, "rows": rows, "training": training}
        return CheckResult(False, f"fails {where}{' in training mode' if training else ''}: {fault}", cause, evidence)
    return CheckResult(True, f"takes lengths of {', '.join(map(str, target.lengths))}, and a batch of one")


def check_mixed_precision(target: CheckTarget) -> CheckResult:
    """Forwards and backwards under autocast, at a length that is no power of two, which half-precision FFTs need."""
    x = target.random_inputs(2, target.usable_length(max(_SHORT, target.longest - 1)))
    kinds = {"bfloat16": torch.bfloat16} | ({"float16": torch.float16} if target.device.type == "cuda" else {})
    for name, kind in kinds.items():
        try:
            # On many processors oneDNN's LSTM has no bfloat16 kernel, no fault of the layer.
            with without_onednn(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Mismatch dtype")  # nn.RMSNorm's, about its speed
                fault = _fault_under_autocast(target, x, kind)
        except Exception as error:
            fault = describe_fault(error)
            if "does not support bfloat16" in str(error):
                return CheckResult(None, "cannot be tried in bfloat16 on this device")
        if fault:
            return CheckResult(
                False,
                f"fails under {name} autocast at length {x.shape[1]:,}: {fault}",
                "Do FFTs, complex numbers, long sums and positions in float32, inside "
                "torch.autocast(x.device.type, enabled=False), and cast tensors that meet to one type.",
                {"type": name, "length": x.shape[1]},
            )
    return CheckResult(
        True, f"gives nearly the same outputs, and finite gradients, under {' and '.join(kinds)} autocast"
    )


def _fault_under_autocast(target: CheckTarget, x: torch.Tensor, kind: torch.dtype) -> str | None:
    exact, autocast = target(x), torch.autocast(target.device.type, kind)
    with autocast:
        rough = target(x)
    if exact.isfinite().all() and not rough.isfinite().all():
        return "its outputs are not finite"
    # The median, since rounding may rightly flip a few hard choices.
    error = ((rough - exact).abs().median() / exact.square().mean().sqrt()).item()
    if error > _HALF_TOLERANCE and not target.varies(seed=1):
        return f"its outputs are typically off by {error:.0%} of their size"
    with torch.enable_grad():
        with autocast:
            y = target.track(x, training=True)
        weights = [weight for weight in target.module.parameters() if weight.requires_grad]
        if not (y.requires_grad and weights):
            return None
        gradients = torch.autograd.grad(y, weights, torch.randn_like(y) / y.numel(), materialize_grads=True)
    return None if all(each.to_dense().isfinite().all() for each in gradients) else "its gradients are not finite"
