"""Makes every check on one model, in its causal form and in its bidirectional one."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from seqarena.core.config import Config, parse_config
from seqarena.core.model import ModelSpec
from seqarena.core.overrides import Flat, section
from seqarena.core.signature import Classes, Images, Signature, Tokens, Vectors
from seqarena.examine.checks import preflight
from seqarena.examine.checks.batching import check_independence, check_padding
from seqarena.examine.checks.causality import check_causality
from seqarena.examine.checks.equivalence import check_equivalence
from seqarena.examine.checks.harness.dependence import RANDOM
from seqarena.examine.checks.harness.target import CheckTarget
from seqarena.examine.checks.harness.warmed_model import SEED, WarmedModel, users_layers
from seqarena.examine.checks.receptive_field import measure_receptive_field
from seqarena.examine.checks.result import CheckResult
from seqarena.examine.checks.robustness import check_lengths, check_mixed_precision
from seqarena.examine.checks.stepping import check_stepping
from seqarena.examine.checks.weights import check_copying, check_parameters, check_save_load
from seqarena.examine.faults import describe_fault, succeeds
from seqarena.examine.loops.advice import check_loops
from seqarena.examine.precision import all_in_bf16, autocast_fields
from seqarena.examine.sizing import allowed_parameters
from seqarena.models.blueprint import Blueprint
from seqarena.models.stack_spec import StackSpec
from seqarena.utils.console import progress
from seqarena.utils.errors import InputError

_LENGTH = 256
_LENGTH_WITHOUT_CAUSAL_FORM = 32  # a Neural GPU's cost grows with its square, and there is no field to measure
_EVERY_CUT_IN_A_MODEL = 33
_LONGEST_DECLARED, _PAST_THE_EDGE = 2**14, 16
_INPUTS, _IMAGE = 16, 64
_ONLY_IMAGES = CheckResult(None, "takes only images, which all have one size")


@dataclass(frozen=True)
class _Form:
    signature: Signature
    settings: Config
    warmed: WarmedModel

    @property
    def parts(self) -> list[CheckTarget]:
        """A user's layers are probed bare, since the blocks around them are known to be sound and would blur faults."""
        return [*self.warmed.layers] or [self.warmed.model]


class CheckSuite:
    def __init__(self, architecture: ModelSpec, asked: Flat, length: int | None, device: torch.device) -> None:
        self.architecture, self._asked, self._device = architecture, asked, device
        usual = _LENGTH if architecture.has_causal_form or architecture.is_plugin else _LENGTH_WITHOUT_CAUSAL_FORM
        self.length = length or usual
        self.forms = [*self._forms()]
        self._causal = self.forms[0] if self.forms[0].signature.causal else None
        self.takes_images = isinstance(self.forms[0].signature.inputs, Images)
        if length and self.takes_images:
            raise InputError(f"--length has no effect on {architecture.name}, which takes only images. Leave it out.")

    def _forms(self) -> Iterator[_Form]:
        architecture, vectors = self.architecture, Vectors(_INPUTS)
        kinds = (
            Signature(vectors, vectors, self.length, causal=False),
            Signature(Tokens(_INPUTS), Classes(_INPUTS), self.length, causal=False),
            Signature(Images(_IMAGE), Classes(_INPUTS), _IMAGE**2, causal=False, pooled=True),
        )
        suited = (kind for kind in kinds if succeeds(partial(architecture.require_suited_to, kind)))
        both_ways = next(suited, kinds[0])
        architecture.require_suited_to(both_ways)
        # Asked to look ahead, it is still probed as causal, and fails; a next-step task would not even build it.
        causal = replace(both_ways, causal=True, next_step=not self._asked.get("model.bidirectional"))
        wanted = [causal, both_ways] if architecture.has_causal_form and not both_ways.pooled else [both_ways]
        settings = parse_config(architecture.fields(wanted[0]), section(self._asked, "model"), "model")
        Blueprint(architecture, settings, wanted[0]).refuse_idle(self._asked)
        for signature in wanted:
            model = Blueprint(architecture, settings, signature)
            if len(wanted) > 1 and not self._builds(model):
                continue
            with preflight.wrap_plugin_errors(architecture, signature):
                if self._asked:
                    allowed_parameters(model, architecture.name)
                if self._asked.get("train.precision") == "bf16":
                    model = model.changed(**all_in_bf16(model))
                else:
                    model = model.changed(**autocast_fields(model, self._device, section(self._asked, "model")))
                warmed = WarmedModel(model.build, signature, self._device, self.length)
            yield _Form(signature, settings := model.settings, warmed)

    def _builds(self, model: Blueprint) -> bool:
        """A user's layer may refuse to be bidirectional, and a built-in's settings may rule out its causal form."""
        is_plugin = self.architecture.is_plugin
        if model.signature.causal != is_plugin and (is_plugin or self._asked):
            try:
                with torch.device("cpu" if is_plugin else "meta"):
                    model.build()
            except Exception as error:
                return not (is_plugin or isinstance(error, InputError))
        return True

    def run(self, names: Collection[str]) -> dict[str, CheckResult]:
        idle = {parameter for form in self.forms for parameter in form.warmed.idle}
        of_each_part: dict[str, Callable[[CheckTarget], CheckResult]] = {
            "padding": check_padding,
            "batch_independence": check_independence,
            "odd_lengths": check_lengths,
            "unused_parameters": partial(check_parameters, idle=idle),
            "mixed_precision": check_mixed_precision,
            "copying": check_copying,
            "save_load": partial(check_save_load, seed=SEED + 1),
        }
        checks = {"causality": self._causality, "receptive_field": self._receptive_field, "stepping": self._stepping}
        checks["loop_over_time"] = self._loop_over_time
        checks |= {name: partial(self._in_every_form, check) for name, check in of_each_part.items()}
        of_lengths = {"padding", "receptive_field"} | (set() if self.architecture.is_plugin else {"odd_lengths"})
        findings = {}
        with progress(f"checking {self.architecture.name}", len(names)) as bar:
            for name in names:
                try:
                    findings[name] = _ONLY_IMAGES if self.takes_images and name in of_lengths else checks[name]()
                except Exception as error:
                    if not self.architecture.is_plugin:
                        raise
                    findings[name] = CheckResult(False, f"fails while it is checked: {describe_fault(error)}")
                bar.advance()
        return findings

    def _in_every_form(self, check: Callable[[CheckTarget], CheckResult]) -> CheckResult:
        findings = []
        for form in self.forms:
            for part in form.parts:
                findings.append(finding := check(part))
                if finding.failed:
                    where = " (in its bidirectional form)" * (form is not self.forms[0])
                    return replace(finding, detail=finding.detail + where)
        return next((finding for finding in findings if finding.passed), findings[0])

    def _causality(self) -> CheckResult:
        if self._causal is None:
            hint = ", so check the layer on its own" if self.architecture.is_plugin else ""
            return CheckResult(
                None, f"has no causal form{' with these settings' * self.architecture.has_causal_form}{hint}"
            )
        every_cut_to = _LENGTH if self.architecture.is_plugin else _EVERY_CUT_IN_A_MODEL
        model = self._causal.warmed.model
        for part in self._causal.parts:
            if part.varies(seed=0):  # which batch_independence reports
                return RANDOM
            finding = check_causality(part, part.lengths, every_cut_to=every_cut_to, in_training=True)
            if finding.failed:
                return finding
        if self.architecture.stateful:
            carried = check_causality(replace(model, carries=True), [model.longest], in_float64=False)
            return replace(carried, detail=f"{carried.detail} (with a carried state)") if carried.failed else finding
        return finding

    def _receptive_field(self) -> CheckResult:
        model = self.forms[0].warmed.model
        declared = model.module.receptive_field
        reach = max(self.length, declared + _PAST_THE_EDGE if declared and declared <= _LONGEST_DECLARED else 0)
        measured = measure_receptive_field(model, reach)
        evidence: dict[str, Any] = {"measured": measured, "declared": declared, "layer": None}
        detail = f"reaches back {measured:,} positions" if measured else f"shows no edge in {reach:,} positions"
        if layers := self.forms[0].warmed.layers:
            evidence["layer"] = own = measure_receptive_field(layers[0], layers[0].longest)
            detail += f"; one bare layer reaches {own:,}" if own else ""
        if declared is None or measured is None:
            return CheckResult(None, detail + (f", and declares {declared:,}" if declared else ""), evidence=evidence)
        if measured > declared:
            return CheckResult(False, f"{detail}, but declares {declared:,}", "Its formula is wrong.", evidence)
        # Fewer can be right: the weights of a narrow model may cut every path to the edge.
        return CheckResult(True, f"{detail}, and declares {declared:,}", evidence=evidence)

    def _loop_over_time(self) -> CheckResult:
        if not self.architecture.is_plugin:
            return CheckResult(None, "is built in")
        try:
            return check_loops([layer for form in self.forms for layer in form.warmed.layers])
        except Exception as error:  # which is another check's to report
            return CheckResult(None, f"could not be followed: {describe_fault(error)}")

    def held_to(self, trusted: "CheckSuite") -> CheckResult:
        """Each block's layer against the same block's of another user's layer, in the forms that both have."""
        name, findings = trusted.architecture.name, []
        forms = self.forms if self._takes_causal and trusted._takes_causal else self.forms[:1]
        for form, other in zip(forms, trusted.forms, strict=False):
            ours, theirs = (users_layers(each.warmed.model.module, self._device) for each in (form, other))
            partners = {each.module: partner for each, partner in zip(ours, theirs, strict=False)}
            for layer in form.warmed.layers:
                try:
                    findings.append(finding := check_equivalence(layer, partners[layer.module], name))
                except Exception as error:
                    return CheckResult(False, f"fails while it is compared with {name}: {describe_fault(error)}")
                if finding.failed:
                    where = " (in its bidirectional form)" * (form is not self.forms[0])
                    return replace(finding, detail=finding.detail + where)
        return findings[0]

    @property
    def _takes_causal(self) -> bool:
        return isinstance(self.architecture, StackSpec) and self.architecture.layers[0].takes("causal")

    def _stepping(self) -> CheckResult:
        if self._causal is None:
            return CheckResult(None, "has no causal form to step")
        # A host gives its mixer no more of the past than this, so past it the two forms differ by design.
        longest = min(self.length, getattr(self._causal.settings, "long_memory", self.length))
        part = self._causal.parts[0]
        return check_stepping(part if part.steps else self._causal.warmed.model, longest)
