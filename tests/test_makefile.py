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
    *) exec "{real}" -c "import platform, sys; sys.version_info = {version}
platform.mac_ver, platform.machine = lambda: ['{macos}'], lambda: '{machine}'; $2" "$3" ;;
esac
"""


@pytest.fixture
def install(here):
    for name in ("Makefile", "pyproject.toml", "requirements.lock"):
        shutil.copy(Path(__file__).parents[1] / name, here)

    def install(version=(3, 11), pip_status=0, macos="", machine="x86_64"):
        python = here / "python"
        system = {"version": version, "macos": macos, "machine": machine}
        python.write_text(PYTHON.format(real=sys.executable, pip_status=pip_status, **system))
        python.chmod(0o755)
        return subprocess.run(["make", ".venv/.core", f"PYTHON={python}"], capture_output=True, text=True)

    return install


def test_an_old_python_is_named_and_leaves_nothing(install):
    result = install(version=(3, 10))
    assert ("3.11" in result.stderr, "3.10" in result.stderr) == (True, True)
    assert (result.returncode, Path(".venv").exists()) == (2, False)


def test_a_failed_install_removes_only_an_environment_that_it_made(install):
    assert (install(pip_status=1).returncode, Path(".venv").exists()) == (2, False)
    Path(".venv/mine").mkdir(parents=True)
    assert (install(pip_status=1).returncode, Path(".venv/mine").exists()) == (2, True)


def test_an_install_is_made_once(install):
    assert ["pip -m pip install" in install().stdout for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("macos", "machine", "pinned"), [("", "x86_64", True), ("14.5", "arm64", True), ("13.6", "arm64", False)]
)
def test_torch_goes_in_first_in_a_version_that_has_a_wheel(macos, machine, pinned, install):
    result = install(macos=macos, machine=machine)
    first, second = (line.split() for line in result.stdout.splitlines() if line.startswith("pip "))
    (locked,) = (line for line in Path("requirements.lock").read_text().split() if line.startswith("torch=="))
    assert first[-1] == (locked if pinned else "torch>=2.9")
    assert ["requirements.lock" in command for command in (first, second)] == [pinned, pinned]


def test_an_intel_mac_is_told_before_anything_is_made(install):
    result = install(macos="14.5")
    assert (result.returncode, Path(".venv").exists(), "Intel" in result.stderr) == (2, False, True)


def test_a_torch_that_cannot_be_installed_ends_the_install_with_a_way_out(install):
    result = install(pip_status=1)
    assert ("--editable" in result.stdout, "pip install ." in result.stderr) == (False, True)
