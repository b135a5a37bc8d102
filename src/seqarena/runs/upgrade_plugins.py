"""The part of a format 1 record that can be upgraded only once its plug-ins have been loaded."""

from collections.abc import Collection, Sequence
from typing import Any

from seqarena.plugins.loading import Plugin
from seqarena.plugins.source_hash import local_sources, object_fingerprint
from seqarena.runs.record import RunRecord
from seqarena.utils.hashing import fingerprint


def upgraded_version(record: RunRecord, plugins: Sequence[Plugin]) -> str:
    """The model's version, with today's hash for each plug-in whose bytes are still those that format 1 hashed."""
    version = record.spec.model.version
    for plugin in plugins if record.code is None else ():
        version = version.replace(_verbatim_hash(plugin), plugin.version)
    return version


def upgraded_settings(record: RunRecord, own_defaults: Collection[str]) -> dict[str, Any]:
    """The model's. For a default that cannot be recorded, such as a class, format 1 has None."""
    unset = [name for name in own_defaults if record.code is None and f"model.{name}" not in record.setup.asked]
    return {name: value for name, value in record.spec.model.settings.items() if value is not None or name not in unset}


def _verbatim_hash(plugin: Plugin) -> str:
    if plugin.source is None:
        return object_fingerprint(plugin.target, verbatim=True)
    plugin.activate()
    contents = (file.read_bytes().replace(b"\r\n", b"\n") for file in local_sources(*plugin.source, whole_package=True))
    return fingerprint(plugin.name.rpartition(":")[2], *contents)
