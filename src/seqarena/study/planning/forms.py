"""Whether a table compares layers, all in one stack, or networks, each as its paper builds it."""

from collections.abc import Mapping

from seqarena.core.model import ModelSpec
from seqarena.core.overrides import Flat
from seqarena.core.registry import LAYERS
from seqarena.models.stack_spec import StackSpec
from seqarena.runs.record import Form
from seqarena.study.trained.restore import InitFrom
from seqarena.utils.errors import InputError


def forms_of(architecture: ModelSpec, start: InitFrom | None, asked: Flat) -> set[Form]:
    """Those in which an entrant exists, with the fields that the user has given it."""
    if start is not None:
        return {"networks" if start.source.run.record.stack is None else "layers"}
    if isinstance(architecture, StackSpec):
        return {"networks" if asked.get("model.blocks") == 0 else "layers"}
    if architecture.name not in LAYERS:
        return {"networks"}
    return {"layers"} if asked.keys() & {"model.blocks", "model.short_conv"} else {"layers", "networks"}


def choose_form(possible: Mapping[str, set[Form]], asked: Form | None, preset: str) -> Form:
    networks = [label for label, forms in possible.items() if "layers" not in forms]
    if asked == "layers" and networks:
        raise InputError(
            f"--form layers puts every entrant in one stack, and {networks[0]} is a whole network. Leave that entrant "
            "out, or use --form networks."
        )
    some_only_as_layers = any("networks" not in forms for forms in possible.values())
    return asked or ("layers" if some_only_as_layers and not networks and preset != "paper" else "networks")
