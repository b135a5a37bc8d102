PYTHON ?= $(shell command -v python3.11 || command -v python3)
VENV := .venv
BIN := $(VENV)/bin
# The lock fixes versions; pyproject.toml says which packages are needed.
PIP := $(BIN)/python -m pip install --quiet --constraint requirements.lock

.PHONY: demo test bench lock

demo: $(VENV)/.core
	$(BIN)/seqarena compare demo

test: $(VENV)/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

bench: $(VENV)/.extras
	$(BIN)/python benchmarks/training_step.py
	$(BIN)/python benchmarks/long_convolution.py

lock: $(VENV)/.extras
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' > requirements.lock

# torch goes in first and alone, so that a build that is already at hand is the one taken.
$(VENV)/.core: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) torch==2.13.0
	$(PIP) --editable .
	touch $@

$(VENV)/.extras: $(VENV)/.core
	$(PIP) --editable ".[hf,tensorboard,bench,dev]"
	touch $@
