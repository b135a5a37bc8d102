"""What is made of the errors that a user's layer raises while it is probed.

A hang is never one of them: the watchdog rings once, so whatever went on after it would wait for ever.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from seqarena.plugins.loading import describe_plugin_error
from seqarena.training.runtime.devices import is_out_of_memory
from seqarena.utils.errors import SeqarenaError
from seqarena.utils.watchdog import Stalled


@contextmanager
def ignoring_faults() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, Stalled):
            raise


def describe_fault(error: Exception) -> str:
    """In a few words. Running out of memory is not the layer's fault, and is raised again."""
    if is_out_of_memory(error) or isinstance(error, Stalled):
        raise error
    return str(error).partition(". ")[0] if isinstance(error, SeqarenaError) else describe_plugin_error(error)


def succeeds(work: Callable[[], object]) -> bool:
    try:
        work()
    except Exception as error:
        if is_out_of_memory(error) or isinstance(error, Stalled):
            raise
        return False
    return True
