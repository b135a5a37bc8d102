"""Finds out what a model's code is today, to be compared with what a record says it was."""

from collections.abc import Hashable
from functools import partial
from weakref import WeakKeyDictionary

from seqarena.core.config import Config
from seqarena.core.model import ModelSpec
from seqarena.core.signature import Signature
from seqarena.plugins.dependencies import tracing, watching
from seqarena.probes.fingerprint import TOLERANCES, Probe
from seqarena.runs.record import Code, Fingerprint
from seqarena.training.runtime.devices import is_out_of_memory
from seqarena.utils.watchdog import WATCHDOG, Stalled

_MARGIN = 10  # times what a jitter of the weights changes

_known: WeakKeyDictionary[ModelSpec, dict[Hashable, Code]] = WeakKeyDictionary()
"""Every command finds its architectures anew, so this serves its seeds and rates, and no later command."""


def code_of(
    architecture: ModelSpec, settings: Config, signature: Signature, trains: bool = True, carries: bool = False
) -> Code:
    known, key = _known.setdefault(architecture, {}), (settings.model_dump_json(), signature, trains, carries)
    if key not in known:
        probe = Probe(partial(architecture.build, settings, signature), signature, trains, carries)
        with WATCHDOG.watching(architecture.is_plugin):
            untrained, *trained = _fingerprints(probe, architecture)
        known[key] = Code(
            files=files_of(architecture),
            packages={name: version for each in architecture.dependencies for name, version in each.packages().items()},
            untrained=untrained,
            trained=trained[0] if trained else None,
        )
    return known[key]


def files_of(architecture: ModelSpec) -> dict[str, str]:
    """The digests of what its plug-ins have used so far. Those of a hybrid's second are marked with a plus."""
    each_ones = enumerate(each.digests() for each in architecture.dependencies)
    return {"+" * place + name: digest for place, digests in each_ones for name, digest in digests.items()}


def _fingerprints(probe: Probe, architecture: ModelSpec) -> list[Fingerprint]:
    for attempt in probe.alternatives() if architecture.is_plugin else [probe]:
        try:
            with watching(architecture.dependencies):
                stages = list(attempt.measure())
            # A user's layer may round coarsely, as in bf16, or draw from a generator that we cannot seed.
            with tracing(architecture.dependencies):
                again = list(attempt.measure(jittered=True)) if architecture.is_plugin else stages
        except Stalled:
            break
        except Exception as error:
            if is_out_of_memory(error):
                break
            if not architecture.is_plugin:
                raise
        else:
            gaps = (max(abs(a - b) for a, b in zip(*pair, strict=True)) for pair in zip(stages, again, strict=True))
            return [
                Fingerprint(values=[round(value, 7) for value in values], tolerance=max(least, _MARGIN * gap))
                for values, gap, least in zip(stages, gaps, TOLERANCES, strict=False)
            ]
    return [Fingerprint(values=[], tolerance=0)]  # the run itself will say what is wrong
