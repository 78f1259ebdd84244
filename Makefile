PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-quick lint

demo: .venv/.installed
	$(BIN)/copyrisk demo --out runs/demo

test: .venv/.dev .venv-mlserver/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test-quick: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow'

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# MLServer pins old versions of libraries that copyrisk uses, so the tests run it from its own environment.
.venv-mlserver/.installed: tests/mlserver-requirements.txt
	$(PYTHON) -m venv .venv-mlserver
	.venv-mlserver/bin/pip install --quiet --requirement $<
	touch $@
