"""`check`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from seqarena.api.documents import Displayed, Document
from seqarena.core.overrides import Flat, Overrides, read_overrides
from seqarena.core.registry import LAYERS, MODELS, PRETRAINED_PREFIX
from seqarena.models.lineup import Model
from seqarena.plugins.dependencies import imports_restored
from seqarena.plugins.loading import hybrid_parts
from seqarena.study import options
from seqarena.study.options import Flag, positional
from seqarena.utils.errors import CheckFailed, InputError, require_range, unknown_name

if TYPE_CHECKING:
    import torch

    from seqarena.examine.checks.result import CheckResult
    from seqarena.examine.checks.suite import CheckSuite

CHECKS = (
    "causality",
    "padding",
    "batch_independence",
    "receptive_field",
    "stepping",
    "odd_lengths",
    "unused_parameters",
    "mixed_precision",
    "copying",
    "save_load",
    "loop_over_time",
)
_SHORTEST, _LONGEST = 8, 16_384


@imports_restored()
def check(
    model: Annotated[Model, positional("A built-in, or a layer such as my.py:build.")],
    *,
    against: Annotated[Model | None, Flag("LAYER", "A slower form, whose outputs and gradients it must have.")] = None,
    set: Annotated[Overrides | None, Flag("FIELD=VALUE", "Under model., or train.precision.", list)] = None,
    length: Annotated[int | None, Flag("N", "The longest input. Default: 256, or 32 without a causal form.")] = None,
    skip: Annotated[str | Sequence[str], Flag("A,B", "Checks to leave out, such as copying.", list)] = (),
    device: options.Device = None,
    strict: bool = False,
    show: bool = False,
) -> Document:
    """Check a model for leaks from the future, padding faults and more, in seconds.

    Each of the `checks` has `passed`, which is None where it does not apply, a `detail`, and for a failure the likely
    `cause` and the `evidence`. With `strict`, any failure raises `CheckFailed`, so that a test can be one line:

        def test_my_layer():
            seqarena.check(FastLayer, against=SlowLayer, strict=True)
    """
    __tracebackhide__ = True  # pytest then shows the findings, and not this function
    asked, skipped = read_overrides(set), _parse_skip(skip)
    _require_checkable(model, asked, length)
    pair = None if against is None else (_as_users_layer(model), _as_users_layer(against))

    from seqarena.examine.checks.result import CheckResult
    from seqarena.examine.checks.suite import CheckSuite
    from seqarena.models.resolve import find_architecture
    from seqarena.reporting.checks import check_blocks
    from seqarena.training.runtime import devices

    chosen = devices.choose_device(device)
    if pair is not None:
        find_architecture(pair[1])  # a wrong name is refused before the checks, not after
    try:
        with devices.computing_on(chosen):
            suite = CheckSuite(find_architecture(model), asked, length, chosen)
            made = suite.run([name for name in CHECKS if name not in skipped])
            compared = {} if pair is None else {"equivalence": _compared(suite, *pair, asked, chosen)}
    except Exception as error:
        if devices.is_out_of_memory(error):
            raise InputError("The checks ran out of memory. Lower --length or model.width.") from None
        raise
    name, findings = suite.architecture.name, {key: made.get(key, CheckResult(None, "was skipped")) for key in CHECKS}
    findings |= compared
    document = {
        "model": name,
        "passed": not any(finding.failed for finding in findings.values()),
        "length": None if suite.takes_images else suite.length,
        "settings": suite.forms[0].settings.model_dump(mode="json"),
        "checks": {key: asdict(finding) for key, finding in findings.items()},
        "receptive_field": findings["receptive_field"].evidence.get("measured"),
    }
    result = Displayed(document, lambda: check_blocks(document)).shown(show)
    if strict and not document["passed"]:
        raise CheckFailed("\n".join(f"{key}: {each.about(name)}" for key, each in findings.items() if each.failed))
    return result


def _as_users_layer(model: Model) -> Model:
    """A built-in is named by its class, so that both forms are built and called alike."""
    if not isinstance(model, str):
        return model
    if model in LAYERS:
        return f"seqarena.nn:{LAYERS[model].partition(':')[2]}"
    if model in MODELS or model.startswith(PRETRAINED_PREFIX) or len(hybrid_parts(model)) > 1:
        raise InputError(f"--against compares two single layers, and {model} is none. Name one, as in slow.py:Layer.")
    return model


def _compared(suite: "CheckSuite", model: Model, trusted: Model, asked: Flat, device: "torch.device") -> "CheckResult":
    """A field that only the first has, such as the size of its chunks, is set for it alone."""
    from seqarena.examine.checks.suite import CheckSuite
    from seqarena.models.resolve import find_architecture

    def suite_of(layer: Model) -> CheckSuite:
        architecture = find_architecture(layer)
        known = (*architecture.fields(suite.forms[0].signature).model_fields, "train.precision")
        fields = {key: value for key, value in asked.items() if key.removeprefix("model.") in known}
        return CheckSuite(architecture, fields, suite.length, device)

    return (suite if suite.architecture.is_plugin else suite_of(model)).held_to(suite_of(trusted))


def _parse_skip(skip: str | Sequence[str]) -> list[str]:
    names = [name.strip() for given in ([skip] if isinstance(skip, str) else skip) for name in given.split(",")]
    for name in names:
        if name and name not in CHECKS:
            raise unknown_name("check", name, CHECKS)
    return names


def _require_checkable(model: Model, fields: Mapping[str, object], length: int | None) -> None:
    if length is not None:
        require_range("--length", length, _SHORTEST, _LONGEST)
    for field, value in fields.items():
        if not field.startswith("model.") and (field, value) != ("train.precision", "bf16"):
            raise InputError(f"{field} has no effect on a check, which has no task. Set fields such as model.width.")
    if isinstance(model, str) and (model.startswith(PRETRAINED_PREFIX) or f"@{PRETRAINED_PREFIX}" in model):
        raise InputError(f"check builds a model afresh, and takes no pretrained weights as in {model}. Name a layer.")
