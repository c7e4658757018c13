PYTHON ?= python3
BIN := .venv/bin
WORKER ?=
EXTRA := $(if $(filter claude codex opencode,$(WORKER)),[$(WORKER)])

.PHONY: test test-all lint demo bench soak lock reference

test: lint
	$(BIN)/pytest -n auto -m "not long"

test-all: lint
	$(BIN)/pytest -n auto

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The demo gets Keiyaku as a user would: built as a wheel, in an environment of its own.
demo:
	@test -x .venv-demo/bin/pip || $(PYTHON) -m venv .venv-demo
	@.venv-demo/bin/pip install --quiet --constraint requirements-dev.txt ".$(EXTRA)"
	@.venv-demo/bin/python examples/demo.py $(WORKER)

# Commands are timed as a user has them: from the wheel, with bytecode compiled.
bench:
	@test -x .tools/bench/bin/pip || $(PYTHON) -m venv .tools/bench
	@.tools/bench/bin/pip install --quiet --compile --constraint requirements-dev.txt .
	@test -d .tools/backlog || ! command -v npm >/dev/null || \
		npm install --silent --prefix .tools/backlog backlog.md@1.52.0
	@.tools/bench/bin/python benchmarks/commands.py

soak: .venv/installed
	$(BIN)/python benchmarks/long_lived.py
	$(BIN)/python benchmarks/soak.py

reference: .venv/installed
	$(BIN)/python scripts/reference.py

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header \
		--no-annotate pyproject.toml --output-file requirements-dev.txt

.venv/installed: requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
