PYTHON ?= python3
BIN := .venv/bin
PEER := .venv/lmms-eval
SITE := -c 'import site; print(site.getsitepackages()[0])'

.PHONY: setup quickstart test lint docs bench lmms-eval

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

quickstart: setup
	$(BIN)/vh-toolkit evolve

test: setup
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/python -m tests.docs.reference

# Every benchmark, or some: make bench ONLY="replay lmms"
bench: setup $(if $(filter lmms,$(or $(ONLY),lmms)),lmms-eval)
	$(BIN)/python -m tests.benchmarks $(ONLY)

lmms-eval: $(PEER)/installed

# It wants older packages than ours, so it gets an environment of its own, which borrows torch and transformers.
$(PEER)/installed: | .venv/installed
	$(BIN)/python -m venv $(PEER)
	$(BIN)/python $(SITE) > "$$($(PEER)/bin/python $(SITE))/borrowed.pth"
	$(PEER)/bin/pip install --quiet --no-warn-conflicts lmms-eval==0.7.3 "filelock<4"
	touch $@
