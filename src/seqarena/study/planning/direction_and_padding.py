"""How a user's layer is run so that it meets ours on equal terms: in both directions, and without padding."""

from collections.abc import Collection
from contextlib import suppress

import torch

from seqarena.core.config import Config
from seqarena.core.model import ModelSpec
from seqarena.core.overrides import Flat
from seqarena.core.signature import Signature
from seqarena.examine.checks.direction import observe
from seqarena.models.stack_spec import StackSpec
from seqarena.models.user_layers.plugin_adapters import PluginLayer
from seqarena.training.runtime.devices import reseed


def direction_and_padding(
    architecture: ModelSpec,
    settings: Config,
    signature: Signature,
    fixed: Collection[str],
    has_weights: bool,
    device: torch.device,
) -> tuple[Flat, bool]:
    """The fields to switch on, and whether the model still only looks back on a task that reads both ways."""
    if not architecture.is_plugin:
        return {}, False
    reseed(device, 0)
    predictor = architecture.build(settings, signature).to(device)
    mixers = {mixer.fields["both_ways"]: mixer for mixer in predictor.modules() if isinstance(mixer, PluginLayer)}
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
        with suppress(Exception):  # the checks that follow say what is wrong with it
            habits = observe(mixer, device, tries_masks=mixer.fields["mask_marks"] not in fixed)
            if habits.mask_marks != "none":
                fields[mixer.fields["mask_marks"]] = habits.mask_marks
            if habits.reads_padding and not signature.next_step and mixer.fields["unpadded"] not in fixed:
                fields[mixer.fields["unpadded"]] = True
            if habits.only_looks_back and not mixer.site.causal and not getattr(settings, both_ways):
                if both_ways in fixed or has_weights or is_own_design:
                    one_way = True
                else:
                    fields[both_ways] = True
    return fields, one_way
