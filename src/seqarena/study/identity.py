"""Finds out what a model's code is today, to be compared with what a record says it was."""

from collections.abc import Sequence
from uuid import uuid4

from seqarena.core.model import ModelSpec
from seqarena.examine.measures.fingerprint import TOLERANCES, Probe
from seqarena.examine.measures.length_fingerprint import LengthProbe, Span
from seqarena.models.blueprint import Blueprint
from seqarena.runs.code import Code, Fingerprint
from seqarena.training.runtime.devices import is_out_of_memory
from seqarena.utils.console import note
from seqarena.utils.watchdog import WATCHDOG, Stalled

_MARGIN = 10  # times what a jitter of the weights changes
_USELESS = 1.0  # a tolerance as large as the numbers themselves, as that of a chaotic recurrence is
_OUR_KERNELS = 1e-3  # they take other routes on other machines, whose rounding adds up over a long input
_FAILED = Fingerprint(values=[], tolerance=0)


def code_of(model: Blueprint, trains: bool = False, carries: bool = False, spans: Sequence[Span] = ()) -> Code:
    """A user's layer is probed at all `spans`, as its checks are. One of ours is, as far as that is cheap."""
    architecture, probe = model.architecture, Probe(model.build, model.signature, trains, carries)
    is_plugin, at_lengths = architecture.is_plugin, dict[str, Fingerprint]()
    with WATCHDOG.watching(is_plugin):
        untrained, *trained = _fingerprints(probe, is_plugin)
        if untrained.values and is_plugin:
            at_lengths = _at_lengths(LengthProbe(probe).alternatives(), spans, TOLERANCES[0])
        elif untrained.values and not architecture.pretrained:
            cheap = LengthProbe(probe).affordable(spans, parameters=untrained.values[0])
            at_lengths = _at_lengths([LengthProbe(probe)], cheap, _OUR_KERNELS)
    is_known = untrained.values and (len(at_lengths) == len(spans) or not is_plugin)
    if trains and untrained.values and not is_known:
        missed = next(span for span in spans if str(span) not in at_lengths)
        note(f"{architecture.name} cannot be probed at length {missed.length:,}, so no later command reuses its runs")
    return Code(
        files=files_of(architecture),
        packages={name: version for each in architecture.dependencies for name, version in each.packages().items()},
        untrained=untrained,
        trained=trained[0] if trained else None,
        at_lengths=at_lengths,
        needs_all_lengths=is_plugin,
        unknown=None if is_known else uuid4().hex[:12],
    )


def gives_other_outputs(stored: Code, model: Blueprint) -> bool:
    """Than the untrained model of a record did. A length that is too much for this machine proves nothing."""
    found = code_of(model, spans=list(map(Span.parse, stored.at_lengths)))
    return bool(stored.untrained.values) and not (found.untrained.values and stored.behaves_like(found))


def files_of(architecture: ModelSpec) -> dict[str, str]:
    """The digests of its plug-ins' files. Those of a hybrid's second are marked with a plus."""
    each_ones = enumerate(each.digests() for each in architecture.dependencies)
    return {"+" * place + name: digest for place, digests in each_ones for name, digest in digests.items()}


def _fingerprints(probe: Probe, is_plugin: bool) -> list[Fingerprint]:
    for attempt in probe.alternatives() if is_plugin else [probe]:
        try:
            stages = list(attempt.measure())
            # A user's layer may round coarsely, as in bf16, or draw from a generator that we cannot seed.
            again = list(attempt.measure(jittered=True)) if is_plugin else stages
        except Stalled:
            break
        except Exception as error:
            if is_out_of_memory(error):
                break
            if not is_plugin:
                raise
        else:
            return list(map(_fingerprint, stages, again, TOLERANCES))
    return [_FAILED]  # the run itself will say what is wrong


def _at_lengths(attempts: Sequence[LengthProbe], spans: Sequence[Span], least: float) -> dict[str, Fingerprint]:
    """Without those spans at which nothing could be learnt."""
    found: dict[str, Fingerprint] = {}
    for attempt in attempts:
        if not (left := [span for span in spans if str(span) not in found]):
            break
        try:
            for span, values, again in attempt.measure(left):
                if (fingerprint := _fingerprint(values, again, least)).tolerance < _USELESS:
                    found[str(span)] = fingerprint
        except Stalled:
            break
        except Exception:  # it cannot be built on this device
            continue
    return found


def _fingerprint(values: Sequence[float], again: Sequence[float], least: float) -> Fingerprint:
    gap = max(abs(a - b) for a, b in zip(values, again, strict=True))
    return Fingerprint(values=[round(value, 7) for value in values], tolerance=max(least, _MARGIN * gap))
