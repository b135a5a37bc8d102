"""Whether an example's outputs are its own: free of its neighbours and of padding."""

from collections.abc import Sequence

from seqarena.examine.checks.harness.dependence import ALL, RANDOM, difference, moved
from seqarena.examine.checks.harness.target import CheckTarget
from seqarena.examine.checks.result import CheckResult

_SHORT = 33


def check_independence(target: CheckTarget) -> CheckResult:
    """In evaluation mode, since batch normalisation may mix examples in training."""
    if target.varies(seed=0):
        return CheckResult(
            False,
            "gives other outputs for the same inputs and seed, after another batch",
            "It keeps something from one batch to the next, or has a random generator of its own. Start each forward "
            "pass afresh, and draw from PyTorch's generator.",
        )
    length = target.usable_length(_SHORT)
    x = target.random_inputs(3, length)
    movement = target.finely(lambda form: moved(form, x, (slice(0, 3, 2), ALL), (slice(1, 2), ALL)))
    if movement:
        return CheckResult(
            False,
            f"mixes the examples of a batch: changing rows 0 and 2 moves the outputs of row 1 by {movement.size:.2g}",
            "Its input is (batch, length, width). PyTorch's recurrent and attention layers need batch_first=True, "
            "and statistics must not be taken over the batch in evaluation.",
            {"length": length, "change": movement.size},
        )
    comparable = target.takes(length, rows=1) and not target.varies(seed=1)
    if comparable and (size := target.finely(lambda form: difference(form, form(x[2:]), form(x)[2:]))):
        return CheckResult(
            False,
            f"depends on the batch: an example's outputs differ by {size:.2g} between being alone and third of 3",
            "Something uses the batch's size or a row's index. Its input is (batch, length, width).",
            {"length": length, "change": size},
        )
    return CheckResult(True, "gives an example the same outputs whatever else is in its batch")


def check_padding(target: CheckTarget) -> CheckResult:
    if target.varies(seed=1):
        return RANDOM
    usable = [length for length in target.lengths if length <= 2 * _SHORT and target.takes(length, rows=1)]
    if len(usable) < 2:
        return CheckResult(None, "does not take single examples of several lengths, so there is nothing to pad")
    # Single rows come first: they are the smallest evidence, and a layer that mixes rows cannot disturb them.
    batches = [([usable[0]], usable[1]), ([usable[len(usable) // 2 - 1]], usable[-1])]
    if (longer := target.usable_length(8 * _SHORT)) > usable[-1]:
        batches.append(([usable[-1]], longer))
    if check_independence(target).passed:
        batches.append(([usable[len(usable) // 2], usable[-1], usable[0]], usable[-1]))
    for lengths, padded in batches:
        if found := target.finely(lambda form: _padding_shows(form, lengths, padded)):  # noqa: B023
            length, size = found
            beside = " beside rows of other lengths" if len(lengths) > 1 else ""
            return CheckResult(
                False,
                f"depends on padding: padding an example from length {length} to {padded}{beside} moves its outputs by "
                f"{size:.2g}",
                "It reads past a row's end, or computes something from x.shape[1]. Take `lengths` in forward, and "
                "mask attention, pooling and reversal by each row's own.",
                {"length": length, "padded_to": padded, "change": size},
            )
    return CheckResult(True, "gives an example the same outputs alone and padded")


def _padding_shows(target: CheckTarget, lengths: Sequence[int], padded: int) -> tuple[int, float] | None:
    x = target.random_inputs(len(lengths), padded)
    together = target(x, lengths)
    for row, length in enumerate(lengths):
        apart = together.clone()  # so that the scale is the whole batch's: a short row may rightly give only zeros
        apart[row, :length] = target(x[row : row + 1, :length])[0]
        if size := difference(target, apart, together):
            return length, size
    return None
