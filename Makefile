PYTHON ?= python3
BIN := .venv/bin
WORKER ?=
EXTRA := $(if $(filter claude codex opencode,$(WORKER)),[$(WORKER)])

.PHONY: test lint demo lock

test: lint
	$(BIN)/pytest -n auto

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The demo gets Keiyaku as a user would: built as a wheel, in an environment of its own.
demo:
	@test -x .venv-demo/bin/pip || $(PYTHON) -m venv .venv-demo
	@.venv-demo/bin/pip install --quiet --constraint requirements-dev.txt ruff ".$(EXTRA)"
	@.venv-demo/bin/python examples/demo.py $(WORKER)

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header \
		--no-annotate pyproject.toml --output-file requirements-dev.txt

.venv/installed: requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
