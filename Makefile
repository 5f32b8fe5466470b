PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test lint bench-quality bench-speed

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/bitnas demo

test: .venv/.installed-dev
	$(BIN)/python -m compileall -q src  # Else each of the tests' processes may compile it anew.
	$(BIN)/pytest -q --numprocesses 3 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-quality: .venv/.installed-bench
	$(BIN)/python -m benchmarks.quality

bench-speed: .venv/.installed
	@$(BIN)/python -m benchmarks.speed.same_work

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[$*]'
	touch $@ .venv/.installed
