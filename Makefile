# PyKrige has no wheel for Python 3.15.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# mypy finds the package only in a strict install, which links each file, so a new file needs it again.
EDITABLE := --config-settings editable_mode=strict --editable
FOLDERS := $(shell find engine training app assets -type d -not -name __pycache__)

.PHONY: serve test

serve: .venv/installed
	$(BIN)/finefield serve $(FLAGS)

test: .venv/installed-for-tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(FLAGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt $(FOLDERS) | $(BIN)/python
	$(PIP) $(EDITABLE) .
	touch $@

.venv/installed-for-tests: pyproject.toml constraints.txt $(FOLDERS) | $(BIN)/python
	$(PIP) $(EDITABLE) '.[test]'
	touch $@ .venv/installed
