"""`arena`. What needs torch is imported on the first call."""

from typing import TYPE_CHECKING

from seqarena.api.checks import check
from seqarena.api.documents import Displayed, Document, comparison_result
from seqarena.api.studies import takes
from seqarena.arena.options import ArenaOptions
from seqarena.utils import torchrun
from seqarena.utils.console import note, warn
from seqarena.utils.errors import CheckFailed, InputError

if TYPE_CHECKING:
    from seqarena.arena.challenge import Challenge


@takes(ArenaOptions)
def arena(given: ArenaOptions) -> Document:
    """Check, tune and train one layer on six tasks, and rank it against baselines whose records ship with seqarena.

    `model` is a layer or a hybrid, named as for `run`. Its own fields, as in `set={"model.taps": 8}`, apply to it
    alone. Any other setting applies to all, and so trains the baselines anew. `tasks` chooses some of the six. It
    returns what `compare` does, with the `scorecard`; `runs` are those that were trained here.
    """
    if torchrun.processes() > 1:
        raise InputError("The arena's runs are too small to share among processes. Start it without torchrun.")
    from seqarena.arena.challenge import Challenge

    challenge = Challenge(given)
    with challenge.threads():
        if given.dry_run:
            return _dry_run(challenge, given.show)
        remarks = _checked(challenge)
        trained, records = challenge.run()

    from seqarena.analysis.analysis import analyse
    from seqarena.analysis.verdicts.commands import in_study
    from seqarena.arena.scorecard import Scorecard
    from seqarena.arena.scorecard_output import scorecard_blocks, scorecard_document, show_scorecard
    from seqarena.reporting.formats.html import comparison_page

    label, out = challenge.label, challenge.request.out
    remarks += [f"{task} was left out: its data is missing." for task in challenge.without_data]
    card = Scorecard(analyse([in_study(record, out) for record in records]), label, remarks)
    opening = list(scorecard_blocks(card))
    page = comparison_page(out, f"arena-{label}", card.analysis, f"{label} in the arena", opening)
    if given.show:
        show_scorecard(card, page)
    document = comparison_result(trained, card.analysis, page, scorecard=scorecard_document(card))
    return Displayed(document, lambda: opening)


def _checked(challenge: "Challenge") -> list[str]:
    """A leak ends the entry. A fault that bears on its scores is refused when it is planned, and others are noted."""
    if not challenge.is_plugin:
        return []
    checks = check(challenge.model, set=challenge.own_fields, device=challenge.request.device)["checks"]
    failed = {
        name: f"It {each['detail']}. {each['cause']}".rstrip()
        for name, each in checks.items()
        if each["passed"] is False
    }
    if "causality" in failed:
        raise CheckFailed(f"{challenge.label} fails the check of causality. {failed['causality']}")
    remarks = [f"{challenge.label} fails the check {name}. {finding}" for name, finding in failed.items()]
    for remark in remarks:
        warn(remark)
    if not failed:
        note(f"{challenge.label} passed every check that applies")
    if (slow := checks["loop_over_time"])["evidence"].get("loops"):
        warn(f"{challenge.label} {slow['detail']}. Run seqarena check on it for the way to seqarena.nn.scan.")
    return remarks


def _dry_run(challenge: "Challenge", show: bool) -> Document:
    from seqarena.reporting.blocks import Paragraph
    from seqarena.reporting.dry_run import estimate_blocks

    document = challenge.estimate()
    stored = Paragraph(
        f"{document['stored_runs']:,} runs of baselines ship with seqarena. Each trains anew only if it is then found "
        "not to match the installed code."
    )
    return Displayed(document, lambda: [*estimate_blocks(document), stored]).shown(show)
