"""Installing with make, through a stand-in for Python that installs nothing."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
PYTHON = """#!/bin/sh
case "$1 $2" in
    "-m venv") mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
    "-m pip") echo "pip $*"; exit {pip_status} ;;
    *) exec "{real}" -c "import sys; sys.version_info = {version}; $2" "$3" ;;
esac
"""


@pytest.fixture
def install(here):
    for name in ("Makefile", "pyproject.toml", "requirements.lock"):
        shutil.copy(Path(__file__).parents[1] / name, here)

    def install(version=(3, 11), pip_status=0):
        python = here / "python"
        python.write_text(PYTHON.format(real=sys.executable, version=version, pip_status=pip_status))
        python.chmod(0o755)
        return subprocess.run(["make", ".venv/.core", f"PYTHON={python}"], capture_output=True, text=True)

    return install


def test_an_old_python_is_named_and_leaves_nothing(install):
    result = install(version=(3, 10))
    assert "needs Python 3.11 or newer" in result.stderr
    assert "is Python 3.10" in result.stderr
    assert (result.returncode, Path(".venv").exists()) == (2, False)


def test_a_failed_install_removes_only_an_environment_that_it_made(install):
    assert (install(pip_status=1).returncode, Path(".venv").exists()) == (2, False)
    Path(".venv/mine").mkdir(parents=True)
    assert (install(pip_status=1).returncode, Path(".venv/mine").exists()) == (2, True)


def test_an_install_shows_its_progress(install):
    result = install()
    assert Path(".venv/.core").exists()
    assert "gigabytes" in result.stdout
    assert "torch==" in result.stdout
    assert "--quiet" not in result.stdout
