"""Brings what earlier releases stored up to today's formats, as it is read."""

import re
import shlex
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, TypeVar

T = TypeVar("T")

_STACK_1 = {"norm": "layer", "prenorm": True, "channel_dropout": False, "short_conv": 0}
_HOSTED_RECURRENCE = re.compile(r"transformer-xl\+(lstm|gru|rnn)")
_HOSTED_NETWORK = re.compile(
    r"(?P<mixer>.+\.mixer\.(?:layer\.)?)backbone\.(?P<part>tcn|(?:backward_)?cells\.0)\.(?P<rest>.+)"
)


def upgrade_record(record: dict[str, Any]) -> dict[str, Any]:
    if record["format_version"] > 1:
        return record
    for spec in filter(None, (record["spec"], record.get("trained_as"))):
        model = spec["model"]
        if _HOSTED_RECURRENCE.fullmatch(model["name"]):
            model["settings"]["mixer_project"] = True
        if model["name"].endswith("+tcn"):
            model["settings"].pop("mixer_channel_dropout", None)  # a hosted layer had no dropout for it to act on
    settings = record["spec"]["model"]["settings"]
    if settings.get("blocks"):
        record["stack"] = {name: settings[name] for name in ("blocks", "feedforward", "dropout")} | _STACK_1
    for setup in filter(None, (record.get("setup"), *record.get("other_setups", ()))):
        setup["asked"] = _asked(setup, record["label"])
    return record | {"format_version": 2}


def _asked(setup: Mapping[str, Any], label: str) -> dict[str, Any]:
    """Version 1 has it only in the command, where every value is text."""
    asked: dict[str, Any] = {}
    for flag, value in pairwise(shlex.split(setup.get("command") or "")):
        name, _, text = value.partition("=")
        if flag in ("--trials", "--seconds"):
            asked[flag.removeprefix("--")] = value
        elif flag == "--set" and not (name := name.removeprefix(f"models.{label}.")).startswith("models."):
            asked[name if "." in name or name == "params" else f"model.{name}"] = text
    if point := setup.get("sweep"):
        asked[point["field"]] = point["value"]
    return asked


def upgrade_tensors(tensors: Mapping[str, T], version: int) -> dict[str, T]:
    """In version 1, a host held a TCN or a recurrent layer as a whole network, followed by a projection."""

    def renamed(name: str) -> str:
        match = _HOSTED_NETWORK.fullmatch(name)
        if match is None or f"{match['mixer']}outward.weight" not in tensors:
            return name
        part = {"tcn": "tcn.", "cells.0": "forwards.", "backward_cells.0": "backwards."}[match["part"]]
        return f"{match['mixer']}{part}{match['rest']}"

    return {renamed(name) if version == 1 else name: tensor for name, tensor in tensors.items()}
