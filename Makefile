PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable

# Python compiles what it imports, once. That is quicker than compiling everything at install time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint install-check gpu-check speed natural shifts repairs detector planted claims

demo: $(VENV)/.product
	$(BIN)/unshortcut demo

test: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy --num-workers 2

install-check:
	PYTHON=$(PYTHON) .ci/install-check

# make gpu-check MNLI=folder
gpu-check: $(VENV)/.dev
	$(BIN)/python -m benchmarks.gpu_check --mnli "$(MNLI)"

# make speed DATA=folder [OPTIONS="--only training"]
speed: $(VENV)/.bench
	$(BIN)/python -m benchmarks.speed --data "$(DATA)" $(OPTIONS)

# make shifts|natural|detector|planted DATA=folder [OPTIONS="--seeds 1"]
shifts natural detector planted: $(VENV)/.product
	$(BIN)/python -m benchmarks.$@ --data "$(DATA)" $(OPTIONS)

# make repairs DATA=folder [OPTIONS="--only sst2 --seed 1"]
repairs: $(VENV)/.product
	$(BIN)/python -m benchmarks.repair --data "$(DATA)" $(OPTIONS)

# make claims DATA=folder [SCALE=paper] [SEEDS=3] [OPTIONS="--jobs 4"]
SCALE ?= medium
SEEDS ?= 1
STUDY = --scale $(SCALE) --seeds $(SEEDS) --out build/claims/$(SCALE)
claims: $(VENV)/.product
	$(BIN)/python -m benchmarks.claims --data "$(DATA)" $(STUDY)
	$(BIN)/unshortcut reproduce mnli --data-dir "$(DATA)" $(STUDY) $(OPTIONS)
	$(BIN)/python -m benchmarks.claims --data "$(DATA)" $(STUDY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
