PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: serve test test-slow test-containers lint

# For example: make serve ARGS="--port 9000"
serve: .venv/compiled
	$(BIN)/mklserve serve $(ARGS)

test: .venv/dev .venv/compiled
	$(PYTEST) -m "not slow" $(ARGS)

# Real faults, PostgreSQL and S3, browsers, Dask, R, the manual's examples, and schemathesis.
test-slow: .venv/dev .venv/compiled
	$(PYTEST) -m slow $(ARGS)

# Builds the image and runs docker-compose.yml, with Docker or else with podman.
test-containers: .venv/installed
	.ci/containers/run

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[hdf5]'
	@touch $@

.venv/dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	@touch $@

.venv/compiled: .venv/installed $(wildcard app/mklserve/learn/*.py app/mklserve/learn/*/*.py)
	@echo "Compiling the solvers; this takes under a minute, once."
	$(BIN)/python -m compileall -q app
	$(BIN)/python -m mklserve.service.warmup
	@touch $@
