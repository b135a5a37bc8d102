"""How a user's layer is run so that it meets ours on equal terms: in both directions, and without padding."""

from collections.abc import Collection

import torch

from seqarena.core.overrides import Flat
from seqarena.examine.checks.harness.dependence import ALL, moved
from seqarena.examine.checks.harness.target import COARSE, LayerTarget, finite
from seqarena.examine.faults import ignoring_faults
from seqarena.examine.precision import plugin_layers
from seqarena.models.blueprint import Blueprint
from seqarena.models.stack_spec import StackSpec
from seqarena.models.user_layers.calling import Marks
from seqarena.models.user_layers.plugin_adapters import PluginLayer
from seqarena.training.runtime.devices import reseed

_LENGTH = 64
_NOISE = 0.1  # on the weights, which opens any gate that starts at zero
_HALF_PRECISION = 2e-3  # a measured rounding below this may as well be the kinks of a layer in float32


def direction_and_padding(
    model: Blueprint, fixed: Collection[str], has_weights: bool, device: torch.device
) -> tuple[Flat, bool]:
    """The fields to switch on, and whether the model still only looks back on a task that reads both ways."""
    architecture, settings, signature = model.architecture, model.settings, model.signature
    if not architecture.is_plugin:
        return {}, False
    reseed(device, 0)
    mixers = {mixer.fields["both_ways"]: mixer for mixer in plugin_layers(model, device)}
    # A whole network that is told which form to take is its author's to design.
    is_own_design = (
        isinstance(architecture, StackSpec)
        and not architecture.stack(settings)
        and architecture.layers[0].takes("causal")
    )
    fields: Flat = {}
    one_way = False
    for both_ways, mixer in mixers.items():
        if signature.next_step and not mixer.call.needs_mask:
            continue  # it is checked to be causal, and so never meets the padding
        with ignoring_faults():  # the checks that follow say what is wrong with it
            only_looks_back, reads_padding = _observe(mixer, device, mixer.fields["mask_marks"] not in fixed)
            if mixer.mask_marks != "none":
                fields[mixer.fields["mask_marks"]] = mixer.mask_marks
            if reads_padding and not signature.next_step and mixer.fields["unpadded"] not in fixed:
                fields[mixer.fields["unpadded"]] = True
            if only_looks_back and not mixer.site.causal and not getattr(settings, both_ways):
                if both_ways in fixed or has_weights or is_own_design:
                    one_way = True
                else:
                    fields[both_ways] = True
    return fields, one_way


@torch.no_grad()
def _observe(mixer: PluginLayer, device: torch.device, tries_masks: bool) -> tuple[bool, bool]:
    """Whether it only looks back, which one that mixes nothing does not; and whether it reads the padding.

    The layer is left with other weights, and with the `mask_marks` that keep the padding out, if any do.
    """
    reseed(device, 0)
    for weight in mixer.parameters():
        if weight.is_floating_point():
            weight.add_(torch.randn_like(weight), alpha=_NOISE)
    length = min(_LENGTH, mixer.site.max_length)
    target = LayerTarget(module=mixer, device=device, longest=length)
    cuts = sorted({1, length // 3, length // 2, length // 2 + 1, length - 1} - {0, length})
    disturbed, given = None, mixer.mask_marks
    senses = [*mixer.call.possible_marks] if tries_masks else []
    if mixer.call.needs_mask and (mixing := [marks for marks in senses if _mixes_with(marks, target, cuts)]):
        senses, given = mixing, mixing[0]  # a mask that hides every position keeps the padding out too
    for marks in (*senses, given):
        mixer.mask_marks = marks
        if (disturbed := _padding_shows(target, cuts)) is False:
            break
    ahead, back = _directions(target, cuts)
    return back and not ahead, (ahead if disturbed is None else disturbed) and not mixer.call.takes_lengths


def _directions(target: LayerTarget, cuts: list[int]) -> tuple[bool, bool]:
    """Whether it looks ahead, and whether it looks back."""
    x = target.random_inputs(2, target.longest)
    ahead = any(moved(target, x, (ALL, slice(cut, None)), (ALL, slice(cut))) for cut in cuts)
    return ahead, any(moved(target, x, (ALL, slice(cut)), (ALL, slice(cut, None))) for cut in cuts)


def _mixes_with(marks: Marks, target: LayerTarget, cuts: list[int]) -> bool:
    target.module.mask_marks = marks
    with ignoring_faults():  # such as the NaNs of attention to nothing
        return any(_directions(target, cuts))
    return False


def _padding_shows(target: LayerTarget, cuts: list[int]) -> bool | None:
    """None if it fails, as one does that takes some lengths only, or whose mask is of another shape."""
    mixer, x = target.module.eval(), target.random_inputs(2, target.longest)

    def run(length: int, real: int | None = None) -> torch.Tensor:
        reseed(target.device, 0)
        lengths = None if real is None else torch.full((len(x),), real, device=x.device)
        return finite(mixer.padded(x[:, :length].clone(), lengths))[:, : real or length]

    with ignoring_faults():
        limit = (target.rounding if target.rounding > _HALF_PRECISION else COARSE) * run(target.longest).abs().max()
        return any((run(target.longest, cut) - run(cut)).abs().max() > limit for cut in cuts)
    return None
