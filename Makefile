PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/.local
	$(BIN)/dme run signed_decimal --strategy dme

# Two processes of one thread each: torch's threads slow each other down on shared cores.
test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict dme_plugin strategies evaluators problems

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra that has been installed.
.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
