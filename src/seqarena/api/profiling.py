"""`profile`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from seqarena.api.documents import Displayed, Document
from seqarena.core.overrides import Overrides, user_overrides
from seqarena.models.lineup import Models, parse_models
from seqarena.plugins.dependencies import imports_restored
from seqarena.study import options
from seqarena.study.options import Flag, switch
from seqarena.utils.errors import InputError, require_range
from seqarena.utils.files import require_writable

LENGTHS = "256,1024,4096"
_LONGEST = 2**24


@imports_restored()
def profile(
    models: Annotated[Models, Flag("A,B", "Such as sgconv,transformer,my.py:build.", ",".join)],
    lengths: Annotated[str | Sequence[int], Flag("N,M", "The sequence lengths.")] = LENGTHS,
    *,
    params: Annotated[int | str | None, Flag("SIZE", "Each model's size. Default: 100k.")] = None,
    batch_size: Annotated[int, Flag("N", "Sequences in a batch.")] = 8,
    bidirectional: Annotated[bool, switch("Build that form, not the causal one.")] = False,
    set: Annotated[Overrides | None, Flag("FIELD=VALUE", "Under model., or train.precision.", list)] = None,
    config: options.ConfigFile = None,
    memory: Annotated[float | None, Flag("GB", "What a point may use. Default: most of what is free.")] = None,
    timeout: Annotated[float, Flag("SECONDS", "How long a point may take.")] = 300,
    out: options.Out = None,
    device: options.Device = None,
    show: bool = False,
) -> Document:
    """Measure time, memory, operations and decoding against the length, and write a page with the plots.

    Models have 100,000 parameters unless `params` or `model.width` says otherwise. Each point has its own process,
    `memory` gigabytes (by default, most of what is free) and `timeout` seconds; running out of either is a result.
    """
    entrants, overrides, sizes = parse_models(models), user_overrides(config, set, params), _parse_lengths(lengths)
    require_range("--batch-size", batch_size, 1, 65_536)
    for flag, value in (("--memory", memory), ("--timeout", timeout)):
        if value is not None and not 0 < value <= 1e6:
            raise InputError(f"{flag} cannot be {value}. Give a positive number, up to a million.")

    from seqarena.examine.profile import ProfileConfig, profile_all
    from seqarena.reporting.profile import profile_blocks, write_profile
    from seqarena.runs.folder import OUT_FIX

    folder = Path(out or "runs").expanduser()
    require_writable(folder, OUT_FIX)
    conditions = ProfileConfig(batch_size, device, None if memory is None else round(memory * 1e9), timeout)
    measured = profile_all(entrants, sizes, overrides, not bidirectional, conditions)
    page = write_profile(folder, measured)
    document = measured.model_dump(mode="json") | {"report": str(page.absolute())}
    return Displayed(document, lambda: profile_blocks(measured, page)).shown(show)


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
