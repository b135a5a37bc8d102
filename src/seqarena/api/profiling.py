"""`profile`."""

from collections.abc import Sequence
from pathlib import Path

from seqarena.api.documents import Document
from seqarena.experiment.request import Location, Models, Overrides, parse_entrants, require_range, user_overrides
from seqarena.utils.errors import InputError
from seqarena.utils.files import require_writable

LENGTHS = "256,1024,4096"
_LONGEST = 2**24


def profile(
    models: Models,
    lengths: str | Sequence[int] = LENGTHS,
    *,
    params: int | str | None = None,
    batch_size: int = 8,
    bidirectional: bool = False,
    set: Overrides | None = None,
    config: Location | None = None,
    memory: float | None = None,
    timeout: float = 300,
    out: Location = "runs",
    device: str | None = None,
    show: bool = False,
) -> Document:
    """Measure time, memory and operations against the length, and write a page with the plots.

    Models have 100,000 parameters unless `params` or `model.width` says otherwise. Each point has its own process,
    `memory` gigabytes (by default, most of what is free) and `timeout` seconds; running out of either is a result.
    """
    entrants, layers, sizes = parse_entrants(models), user_overrides(config, set, params, None), _parse_lengths(lengths)
    require_range("--batch-size", batch_size, 1, 65_536)
    for flag, value in (("--memory", memory), ("--timeout", timeout)):
        if value is not None and not 0 < value <= 1e6:
            raise InputError(f"{flag} cannot be {value}. Give a positive number, up to a million.")

    from seqarena.diagnostics.profile import ProfileConfig, profile_all
    from seqarena.reporting.profile import show_profile, write_profile
    from seqarena.runs.folder import OUT_FIX

    folder = Path(out).expanduser()
    require_writable(folder, OUT_FIX)
    conditions = ProfileConfig(batch_size, device, None if memory is None else round(memory * 1e9), timeout)
    measured = profile_all(entrants, sizes, layers, not bidirectional, conditions)
    page = write_profile(folder, measured)
    if show:
        show_profile(measured, page)
    return measured.model_dump(mode="json") | {"report": str(page.absolute())}


def _parse_lengths(lengths: str | Sequence[int]) -> list[int]:
    texts = [str(item).strip() for item in (lengths.split(",") if isinstance(lengths, str) else lengths)]
    try:
        sizes = sorted({int(text) for text in texts if text})
    except ValueError:
        sizes = []
    if not sizes or sizes[0] < 2 or sizes[-1] > _LONGEST or any(text.startswith("0") for text in texts):
        raise InputError(
            f"--lengths cannot be '{lengths}'. Give whole numbers from 2 to {_LONGEST:,}, with commas only between "
            f"them, as in {LENGTHS}."
        )
    return sizes
