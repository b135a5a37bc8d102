"""What each task of the arena stands for, and who its baselines are. Their settings are in presets/arena.toml."""

from dataclasses import dataclass

from seqarena.presets.library import suites

ARENA = "arena"
"""The name of its suite, and of its preset."""
CONTROL = "identity"
# On a probe, a run often either solves it or stays at chance. Among ten models, fewer could never tell that from luck.
SEEDS = 6


@dataclass(frozen=True)
class ArenaTask:
    name: str
    ability: str
    heading: str
    """Of its column."""
    beyond_training: bool = False
    """Whether it is ranked at its longest test length."""
    is_probe: bool = True


ARENA_TASKS = {
    task.name: task
    for task in (
        ArenaTask("mad-recall", "recall", "recall"),
        ArenaTask("selective-copy", "selective copying", "selective copy"),
        ArenaTask("parity", "parity", "parity"),
        ArenaTask("word-problem", "the word problem", "word problem"),
        ArenaTask("induction", "long memory", "long memory", beyond_training=True),
        ArenaTask("ptb-char", "real text", "real text", is_probe=False),
    )
}


def baseline_labels() -> list[str]:
    return [entry.partition("=")[0] for entry in suites()[ARENA].models]
