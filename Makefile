PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint benchmarks robustness natural

demo: $(VENV)/.product
	$(BIN)/unshortcut demo

test: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# make benchmarks MNLI=folder [OPTIONS="--only training"]
benchmarks: $(VENV)/.bench
	$(BIN)/python -m benchmarks --mnli "$(MNLI)" $(OPTIONS)

# make robustness DATA=folder [OPTIONS="--groups aside --seeds 1"]
robustness: $(VENV)/.product
	$(BIN)/python -m benchmarks.robustness --data "$(DATA)" $(OPTIONS)

# make natural DATA=folder [OPTIONS="--groups single --seeds 1"]
natural: $(VENV)/.product
	$(BIN)/python -m benchmarks.natural --data "$(DATA)" $(OPTIONS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
