PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/has-core
	$(BIN)/hedgerow demo

test: .venv/has-test
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# make bench DATA=path/to/data [ONLY="boosting games"]
bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	@touch $@
