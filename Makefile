PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.with-all
	mkdir -p build
	$(BIN)/svm tune data/penguins.csv --holdout 0.2 -o build/penguins.svm
	$(BIN)/svm evaluate build/penguins.svm
	head -n 6 data/penguins.csv | $(BIN)/svm predict build/penguins.svm -

test: .venv/.with-dev
	$(BIN)/pytest -q -n auto

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.with-bench
	$(BIN)/python -m benchmarks $(SUITES)

# One stamp for each extra, so that a target installs only what it needs.
.venv/.with-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
