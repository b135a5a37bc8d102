import sys

import pytest


@pytest.fixture
def own_modules(monkeypatch):
    """What a test's layer adds to the import path goes with the test."""
    monkeypatch.setattr(sys, "path", [*sys.path])
