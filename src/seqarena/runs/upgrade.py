"""Brings what earlier releases stored up to today's formats, as it is read.

What a record says of a plug-in is upgraded last, when its run is rebuilt, since that takes the plug-in itself.
"""

import json
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from seqarena.plugins.loading import Plugin
from seqarena.plugins.source_hash import local_sources, object_fingerprint
from seqarena.runs.record import RunRecord
from seqarena.utils.console import note
from seqarena.utils.hashing import fingerprint

T = TypeVar("T")
Fields = dict[str, Any]
NORM_EPS_OF_FORMAT_2 = 1e-5

# How the runs of format 1 were made, in the fields that their records lack.
_TRAIN_1 = {
    "seconds": None, "latest_at_chance": False, "valid_sample": "first", "precision": "fp32", "accumulate": 1,
    "recompute": False, "compile": False,
}  # fmt: skip
# Format 2 has these in every record. Today's have them only where they act.
_NEUTRAL_2 = {
    "valid_sample": "first", "latest_at_chance": False, "curriculum": None, "gradient_noise": 0.0, "pull": 5e-4,
    "pull_growth": 1.2, "saturation": 1.0, "feedback_steps": 200,
}  # fmt: skip
_STACK_1 = {"norm": "layer", "prenorm": True, "channel_dropout": False, "short_conv": 0, "swiglu": False}
_PLUGIN_1 = {"both_ways": False, "unpadded": False, "mask_marks": "none", "autocast": False, "causal_mask": False}
_MODELS_1: dict[str, Fields] = {
    "lstm": {"chrono": None}, "gru": {"chrono": None}, "rnn": {"orthogonal": False}, "dngpu": {"extra_share": 1.0},
}  # fmt: skip
# By a field that only such data has. Where the earlier rules read the data otherwise, its fingerprints say so.
_OWN_DATA_1: dict[str, Fields] = {
    "test_share": {"copies": "apart", "rules": 2},
    "target": {"spellings": "ask", "extremes": "ask", "missing": None, "baselines": "trivial"},
    "inputs": {"channels": None, "standard": None},
    "horizon": {"forecast": "last", "scaling": "shared"},
    "features": {"label": None, "baselines": "trivial"},
    "text": {"unit": None, "standardise": True},
}
_HOSTED = re.compile(r"(?P<host>bert|transformer-xl|convnext)\+(?P<layer>.+?)(?:@hf:.+)?")
_HOSTED_NETWORK = re.compile(
    r"(?P<mixer>.+\.mixer\.(?:layer\.)?)backbone\.(?P<part>tcn|(?:backward_)?cells\.0)\.(?P<rest>.+)"
)


def upgrade_record(record: Fields) -> Fields:
    for upgrade in (_from_format_1, _from_format_2)[record["format_version"] - 1 :]:
        record = upgrade(record)
    return record


def _from_format_2(record: Fields) -> Fields:
    for spec in filter(None, (record["spec"], record.get("trained_as"))):
        spec["model"]["settings"] |= _layer_recipes_of_format_2(spec["model"], record.get("stack"))
        if not spec["task"]["settings"] and spec["task"]["name"].lower().endswith(".mat"):  # a user's piano rolls
            spec["task"]["settings"] = {"copies": "apart", "rules": 2}
        spec["neutral"] = [f"train.{k}" for k, v in spec["train"].items() if k in _NEUTRAL_2 and v == _NEUTRAL_2[k]]
        spec["inactive"] = ["task.rules"] * ("rules" in spec["task"]["settings"] and not _is_python(spec["task"]))
    return record | {"format_version": 3}


def _layer_recipes_of_format_2(model: Fields, stack: Fields | None) -> Fields:
    """Linear attention had a larger ε, and the Mambas did not count the feed-forward layers beside them."""
    names, found = model["name"].partition("@hf:")[0].split("+"), dict[str, Any]()
    beside_feedforward = names[0] in ("bert", "transformer-xl") or bool(stack and stack["feedforward"])
    for name, prefix in zip(names, ("", "mixer_"), strict=False):
        if f"{prefix}both_ways" in model["settings"] or not model["settings"]:
            continue  # a user's layer or predictions, under the name of one of ours
        if name in ("gla", "deltanet", "gated-deltanet", "kda"):
            found[f"{prefix}norm_eps"] = NORM_EPS_OF_FORMAT_2
        elif name in ("mamba", "mamba2", "mamba3"):
            found[f"{prefix}n_residuals"] = 1 if beside_feedforward else None
        if name in ("deltanet", "gated-deltanet") and model["settings"].get(f"{prefix}heads", 0) is None:
            found[f"{prefix}heads"] = _heads_of_format_2(name, model["settings"])
    return found


def _heads_of_format_2(name: str, settings: Fields) -> int | list[int] | None:
    """They were rounded down, even where a head's keys then passed 256 channels. None where today's are the same."""
    stages = len(settings.get("depths", ()))  # of a ConvNeXt, each twice as wide as the one before
    widths = [settings["width"] << stage for stage in range(stages or 1)]
    keys = widths if name == "deltanet" else [3 * width // 4 for width in widths]
    heads = [min(max(2, own // 64), 4) if name == "deltanet" else max(2, own // 256) for own in keys]
    pattern = settings["pattern"] * stages if stages else "m"
    if all(own // count <= 256 for own, count, letter in zip(keys, heads, pattern, strict=False) if letter == "m"):
        return None
    return heads if stages else heads[0]


def _from_format_1(record: Fields) -> Fields:
    for spec in filter(None, (record["spec"], record.get("trained_as"))):
        for fields, missing in _missing(spec):
            fields |= missing | fields
        if (hosted := _HOSTED.fullmatch(spec["model"]["name"])) and hosted["layer"] == "tcn":
            spec["model"]["settings"].pop("mixer_channel_dropout", None)  # it had no dropout to act on
    settings = record["spec"]["model"]["settings"]
    if settings.get("blocks"):
        record["stack"] = {name: settings[name] for name in ("blocks", "feedforward", "dropout")} | _STACK_1
    for setup in filter(None, (record.get("setup"), *record.get("other_setups", ()))):
        setup["asked"] = _asked(setup, record["label"])
    return record | {"format_version": 2}


def _missing(spec: Fields) -> list[tuple[Fields, Fields]]:
    """The task's, the model's and training's settings, each with those that format 1 left out."""
    task, model, train = spec["task"], spec["model"], spec["train"]
    is_own_data = "test_share" in task["settings"] and not _is_python(task)
    groups = [more for field, more in _OWN_DATA_1.items() if is_own_data and field in task["settings"]]
    if task["name"] in ("adding", "copy-memory") or _is_python(task):
        groups.append({"test_lengths": []})
    return [
        (task["settings"], {name: value for more in groups for name, value in more.items()}),
        (model["settings"], _missing_of_model(model["name"], model["settings"]) if train else {}),
        (train, _TRAIN_1 if train else {}),  # of predictions that were made elsewhere, neither is known
    ]


def _is_python(task: Fields) -> bool:
    return "-" in task["version"]


def _missing_of_model(name: str, settings: Fields) -> Fields:
    hosted = _HOSTED.fullmatch(name)
    if "blocks" in settings or (hosted and ":" in hosted["layer"]):  # a plug-in, whose arguments keep their names
        ours = {f"mixer_{k}": v for k, v in _PLUGIN_1.items()} if hosted else _STACK_1 | _PLUGIN_1
        return {f"stack_{k}" if k in settings else k: v for k, v in ours.items()}
    if hosted and hosted["layer"] in _MODELS_1:
        recurrent = _MODELS_1[hosted["layer"]] | {"project": hosted["host"] == "transformer-xl"}
        return {f"mixer_{k}": v for k, v in recurrent.items()}
    return _MODELS_1.get(name, {})


def _asked(setup: Mapping[str, Any], label: str) -> Fields:
    """Version 1 has it only in the command, where every value is text."""
    asked: Fields = {}
    for flag, value in pairwise(shlex.split(setup.get("command") or "")):
        name, _, text = value.partition("=")
        if flag in ("--trials", "--seconds"):
            asked[flag.removeprefix("--")] = value
        elif flag == "--set" and not (name := name.removeprefix(f"models.{label}.")).startswith("models."):
            asked[name if "." in name or name == "params" else f"model.{name}"] = text
    if point := setup.get("sweep"):
        asked[point["field"]] = point["value"]
    return asked


def note_stored_budgets(out: Path, seconds: float | None) -> None:
    """Version 1 turned seconds into steps beforehand, and kept those. Its runs are found again by their steps."""
    for path in sorted(out.glob("budgets/*.json")) if seconds else ():
        with suppress(OSError, ValueError, KeyError, TypeError):  # nothing depends on it
            if (budget := json.loads(path.read_bytes()))["seconds"] == seconds:
                note(
                    f"{path} holds {budget['steps']:,} steps for {seconds:g} s, but this command trains by the clock. "
                    f"For those runs, give models.NAME.train.steps={budget['steps']} with --set, and no --seconds."
                )


def upgrade_tensors(tensors: Mapping[str, T], version: int) -> dict[str, T]:
    """In version 1, a host held a TCN or a recurrent layer as a whole network, followed by a projection."""

    def renamed(name: str) -> str:
        match = _HOSTED_NETWORK.fullmatch(name)
        if match is None or f"{match['mixer']}outward.weight" not in tensors:
            return name
        part = {"tcn": "tcn.", "cells.0": "forwards.", "backward_cells.0": "backwards."}[match["part"]]
        return f"{match['mixer']}{part}{match['rest']}"

    return {renamed(name) if version == 1 else name: tensor for name, tensor in tensors.items()}


def upgraded_version(record: RunRecord, plugins: Sequence[Plugin]) -> str:
    """The model's version, with today's hash for each plug-in whose bytes are still those that format 1 hashed."""
    version = record.spec.model.version
    for plugin in plugins if record.code is None else ():
        version = version.replace(_verbatim_hash(plugin), plugin.version)
    return version


def upgraded_settings(record: RunRecord, own_defaults: Collection[str]) -> Fields:
    """The model's. For a default that cannot be recorded, such as a class, format 1 has None."""
    unset = [name for name in own_defaults if record.code is None and f"model.{name}" not in record.setup.asked]
    return {name: value for name, value in record.spec.model.settings.items() if value is not None or name not in unset}


def _verbatim_hash(plugin: Plugin) -> str:
    if plugin.source is None:
        return object_fingerprint(plugin.target, verbatim=True)
    plugin.activate()
    contents = (file.read_bytes().replace(b"\r\n", b"\n") for file in local_sources(*plugin.source, whole_package=True))
    return fingerprint(plugin.name.rpartition(":")[2], *contents)
