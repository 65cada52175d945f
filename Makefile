# Each target installs what it needs into $(VENV). The machine needs Python 3.11 to 3.13, Node.js and make.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
WORKERS ?= $(shell $(PYTHON) -c "import os; print(min(max(os.cpu_count() or 2, 2), 8))")
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint $(VENV)/pins.txt

.PHONY: demo test test-slow lint bench soak chaos
.DELETE_ON_ERROR:

demo: $(VENV)/.installed
	$(BIN)/python -m functions.demo $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n $(WORKERS) --dist worksteal -m "not slow" $(ARGS)

# The tests that install packages into environments of their own.
test-slow: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -m slow $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

soak: $(VENV)/.installed-dev
	$(BIN)/python -m tests.simulation.soak $(ARGS)

chaos: $(VENV)/.installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# The deployment's pins, without its line for the project, which is installed editable here.
$(VENV)/pins.txt: requirements.txt | $(BIN)/pip
	grep == $< > $@

$(VENV)/.installed: $(VENV)/pins.txt pyproject.toml
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/pins.txt pyproject.toml requirements-dev.txt
	$(INSTALL) --requirement requirements-dev.txt
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-bench: $(VENV)/.installed benchmarks/requirements.txt
	$(INSTALL) --requirement benchmarks/requirements.txt
	@touch $@
