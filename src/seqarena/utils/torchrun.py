"""Where this process stands among those that torchrun started for one run."""

import os


def _from_torchrun(name: str, alone: int) -> int:
    # RANK by itself may be some other launcher's, whose processes each want a run of their own.
    return int(os.environ.get(name, alone)) if "TORCHELASTIC_RUN_ID" in os.environ else alone


def rank() -> int:
    return _from_torchrun("RANK", 0)


def local_rank() -> int:
    return _from_torchrun("LOCAL_RANK", 0)


def processes() -> int:
    return _from_torchrun("WORLD_SIZE", 1)
