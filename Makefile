PYTHON ?= $(shell command -v python3.11 || command -v python3)
VENV := .venv
BIN := $(VENV)/bin
# The lock fixes versions; pyproject.toml says which packages are needed.
PIP := $(BIN)/python -m pip install --quiet --constraint requirements.lock

.PHONY: demo test bench gpu lock

demo: $(VENV)/.core
	$(BIN)/seqarena compare demo

test: $(VENV)/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

bench: $(VENV)/.extras
	$(BIN)/python benchmarks/training_step.py
	$(BIN)/python benchmarks/overhead.py
	$(BIN)/python benchmarks/long_convolution.py
	$(BIN)/python benchmarks/scoring.py
	$(BIN)/python benchmarks/large_report.py

gpu: $(VENV)/.extras
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('There is no CUDA GPU here.')"
	$(BIN)/pytest tests/test_gpu.py
	$(BIN)/python benchmarks/training_step.py --device cuda
	$(BIN)/python benchmarks/long_convolution.py --device cuda

lock: $(VENV)/.extras
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' > requirements.lock

# torch goes in first and alone, so that a build that is already at hand is the one taken.
$(VENV)/.core: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) torch==2.13.0
	$(PIP) --editable .
	touch $@

$(VENV)/.extras: $(VENV)/.core
	$(PIP) --editable ".[hf,ray,slurm,tensorboard,bench,dev]"
	touch $@
