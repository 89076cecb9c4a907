PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo dev test quick lint bench crashes

demo: $(READY)  ## Load the example project in data/
	$(BIN)/incoming demo data

dev: $(READY)  ## Open the Dagster UI on the example
	$(BIN)/incoming --config data/feeds.yaml dev

test: lint  ## Every check
	$(BIN)/pytest -n auto --dist loadgroup

quick: $(READY)  ## The tests that start no server, browser or daemon
	$(BIN)/pytest -n auto --dist loadgroup -m "not slow"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev,mysql,cluster]"
	touch $@
