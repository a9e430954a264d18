PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test test-integration lint benchmark

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/python run.py -m +experiment=demo

test: .venv/.dev
	$(BIN)/python -m pytest

# Needs chromium, llama-server and Slurm: see CONTRIBUTING.md.
test-integration: .venv/.dev
	$(BIN)/python -m pytest -m integration

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: .venv/.benchmark
	$(BIN)/python -m benchmarks.harness $(ARGS)

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.dev .venv/.benchmark: .venv/.%: .venv/.installed
	$(INSTALL) --editable '.[$*]'
	touch $@
