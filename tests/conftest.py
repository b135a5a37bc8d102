import atexit
import os
import shutil
import tempfile
from pathlib import Path

import glue_files
import image_files
import long_range_files
import official_files
import pytest
from hypothesis import settings

from seqarena.plugins.dependencies import imports_restored

REAL_DATA = os.environ.get("SEQARENA_DATA") and Path(os.environ["SEQARENA_DATA"]).resolve()

# The models here are tiny, so more threads would only wait for one another.
os.environ["OMP_NUM_THREADS"] = "1"

# Fixtures of a wider scope run before `isolated`, and loading a plug-in writes to the cache.
os.environ["SEQARENA_CACHE"] = tempfile.mkdtemp(prefix="seqarena-cache-")
atexit.register(shutil.rmtree, os.environ["SEQARENA_CACHE"], ignore_errors=True)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test sees the user's data or cache or another's plug-in, or downloads a data set."""
    monkeypatch.setenv("SEQARENA_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("SEQARENA_OFFLINE", "1")
    monkeypatch.delenv("SEQARENA_DATA", raising=False)
    with imports_restored():  # for a test that loads a plug-in by itself
        yield


@pytest.fixture
def real_data():
    if not REAL_DATA:
        pytest.skip("SEQARENA_DATA does not name a folder of real data sets")
    return REAL_DATA


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    """A data folder with a few examples of every data set, each in its official layout."""
    folder = tmp_path_factory.mktemp("data")
    official_files.write_mnist(folder)
    official_files.write_music(folder, "jsb")
    official_files.write_music(folder, "nottingham")
    official_files.write_ptb(folder)
    official_files.write_wikitext(folder, packed=True)
    official_files.write_text8(folder)
    official_files.write_enwik8(folder, packed=True)
    official_files.write_lambada(folder, packed=True)
    long_range_files.write_imdb(folder, packed=True)
    long_range_files.write_listops(folder)
    long_range_files.write_retrieval(folder)
    long_range_files.write_cifar(folder)
    long_range_files.write_pathfinder(folder, 32)
    long_range_files.write_pathfinder(folder, 128, count=10)
    long_range_files.write_speech(folder, packed=True)
    glue_files.write_glue(folder)
    image_files.write_imagenet(folder)
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
