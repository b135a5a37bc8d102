import os
from pathlib import Path

import pytest
from hypothesis import settings

REAL_DATA = os.environ.get("SEQARENA_DATA") and Path(os.environ["SEQARENA_DATA"]).resolve()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test sees the user's data or cache, or downloads a data set."""
    monkeypatch.setenv("SEQARENA_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("SEQARENA_OFFLINE", "1")
    monkeypatch.delenv("SEQARENA_DATA", raising=False)


@pytest.fixture
def real_data():
    if not REAL_DATA:
        pytest.skip("SEQARENA_DATA does not name a folder of real data sets")
    return REAL_DATA
