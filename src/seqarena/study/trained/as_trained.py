"""The part of a stored run's upgrade that no setting can carry: our layers inside a user's own."""

from copy import copy

from seqarena.core.config import Config
from seqarena.core.model import ModelSpec, Predictor
from seqarena.core.signature import Signature
from seqarena.nn.layers.linear_rnn.deltanet import DeltaRule
from seqarena.nn.layers.linear_rnn.gla import GLA
from seqarena.runs.record import RunRecord
from seqarena.runs.upgrade import NORM_EPS_OF_FORMAT_2


def as_trained(architecture: ModelSpec, record: RunRecord) -> ModelSpec:
    """In format 2, linear attention had a larger ε, and no argument by which a user's layer could have chosen it."""
    if not architecture.is_plugin or record.code is None or record.code.needs_all_lengths:  # set from format 3 on
        return architecture

    def build(settings: Config, signature: Signature) -> Predictor:
        predictor = architecture.build(settings, signature)
        for module in predictor.modules():
            if isinstance(module, GLA | DeltaRule):
                module.norm.eps = NORM_EPS_OF_FORMAT_2
        return predictor

    earlier = copy(architecture)
    earlier.build = build  # type: ignore[method-assign]
    return earlier
