"""What a `registry.py` declares. It only names where things lie, so reading one imports nothing, and no torch.

A location is "module:name", with the module's path counted from `seqarena`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any


def load(location: str) -> Any:
    module, _, attribute = location.partition(":")
    return getattr(import_module(f"seqarena.{module}"), attribute)


@dataclass(frozen=True)
class Entry:
    location: str | None
    """None for a model that exists only as a layer, or that stands for another."""
    summary: str
    layer: str | None = None
    """Where a model's layer lies, if it can stand in the stack, in a hybrid and in a host."""
    is_host: bool = False
    """Whether it takes any layer, as in `bert+s4d` or `bert+my.py:build`."""
    stands_for: str | None = None
    """The host and layer of which it is a name."""

    def load(self) -> Any:
        assert self.location is not None
        return load(self.location)


@dataclass(frozen=True)
class Command:
    function: str
    """The location of the public function, whose arguments give the flags."""
    show: str
    """That of `show(document, arguments)`, which gives the blocks to print where `--json` was not given."""


@dataclass(frozen=True)
class Wing:
    tasks: Mapping[str, Entry] = field(default_factory=dict)
    models: Mapping[str, Entry] = field(default_factory=dict)
    networks: Mapping[str, str] = field(default_factory=dict)
    """The location of the whole network that a paper builds of one of the house's layers, by that layer's name."""
    hub_adapters: Mapping[str, Entry] = field(default_factory=dict)
    """What a pretrained model is loaded as, by the role that a task asks for."""
    data_sets: tuple[str, ...] = ()
    """The locations of catalogue entries."""
    commands: Mapping[str, Command] = field(default_factory=dict)
    hooks: Mapping[str, str] = field(default_factory=dict)
    """The locations of whatever else the house asks for by name."""
