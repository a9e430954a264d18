PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test test-integration lint benchmark

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/python run.py -m +experiment=demo

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

# Needs chromium, llama-server and Slurm: see CONTRIBUTING.md.
test-integration: .venv/.dev
	$(BIN)/python -m pytest -m integration

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# To time llama.cpp too, see docs/performance.md.
benchmark: .venv/.benchmark
	$(BIN)/python -m benchmarks.harness $(ARGS)

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' || \
	  { echo "error: $(PYTHON) is not Python 3.11 to 3.13. Name one: make PYTHON=python3.13 ..."; exit 1; }
	@echo "Installing into .venv. The first time takes a few minutes."
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.dev .venv/.benchmark: .venv/.%: .venv/.installed
	$(INSTALL) --editable '.[$*]'
	touch $@
