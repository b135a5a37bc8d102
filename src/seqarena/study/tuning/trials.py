"""What both searches make of their trials. Divergence is evidence about a trial's values; any other failure is none."""

from dataclasses import replace

import torch

from seqarena.core.overrides import Flat
from seqarena.runs.outcome import failure_of, has_failed
from seqarena.runs.record import RunRecord, Trial, Tuning
from seqarena.study.planning.planner import Plan


def trial_of(record: RunRecord, values: Flat, score: float | None, share: float = 1.0) -> Trial:
    if has_failed(record, share):
        return Trial(values=values, score=None, run=record.id, share=share, failure=failure_of(record))
    return Trial(values=values, score=score, run=record.id, share=share, diverged=score is None)


def after_search(plan: Plan, tuning: Tuning, device: torch.device) -> Plan:
    """With the chosen values, if there are any."""
    plan = plan.varied(tuning.chosen.values if tuning.chosen else {}, device, tuning=tuning)
    warning = "every trial diverged, so nothing was chosen and it runs with the preset's values"
    return plan if tuning.chosen or tuning.failure else replace(plan, warnings=[*plan.warnings, warning])
