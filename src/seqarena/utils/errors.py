"""The errors that users see as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class SeqarenaError(Exception):
    """A problem whose message names the cause and the fix."""

    exit_status = 1


class InputError(SeqarenaError):
    """A name, setting, file or plug-in that cannot be used."""

    exit_status = 2


class NeedsOtherCommand(InputError):
    """Its message ends in a `run`, `compare` or `eval`, to which the command line adds where the user works."""


class CheckFailed(SeqarenaError):
    """A model has a fault that would make its score meaningless."""


class StorageError(SeqarenaError):
    """A file could not be written, as on a full disk."""


class Interrupted(KeyboardInterrupt):
    """Training stopped on request, after saving a checkpoint."""


def unknown_name(kind: str, name: str, known: Iterable[str], hint: str = "") -> InputError:
    """The error for a misspelt name: it suggests the nearest and lists the rest."""
    choices = list(known)
    # Compare last components, or a shared prefix such as "train." would make every field look near.
    by_leaf = {choice.rpartition(".")[2].lower(): choice for choice in reversed(choices)}
    nearest = get_close_matches(name.rpartition(".")[2].lower(), by_leaf, n=1, cutoff=0.55)
    parts = [f"Unknown {kind} '{name}'."]
    if nearest:
        parts.append(f"Did you mean '{by_leaf[nearest[0]]}'?")
    parts.append(f"Choose from: {', '.join(choices)}." if choices else "There are none to choose from.")
    return InputError(" ".join([*parts, hint]).strip())


def newer_format(path: object) -> InputError:
    return InputError(f"{path} was written by a newer seqarena. Upgrade seqarena to open it.")


def missing_extra(extra: str, purpose: str) -> InputError:
    return InputError(f"{purpose} needs the '{extra}' extra. In seqarena's checkout, run: pip install \".[{extra}]\"")


def describe(error: BaseException) -> str:
    """Somebody else's exception on one line."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0].rstrip('.')}" if lines else type(error).__name__


def require_range(flag: str, value: int, lowest: int, highest: int) -> None:
    if not isinstance(value, int) or not lowest <= value <= highest:
        bounds = f"from {lowest} to {highest:,}" if highest < 2**62 else f"of at least {lowest}"
        raise InputError(f"{flag} cannot be {value!r}. Give a whole number {bounds}.")
