PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/.with-all
	$(BIN)/svm tune data/penguins.csv --holdout 0.2 -o penguins.svm
	$(BIN)/svm evaluate penguins.svm --metric accuracy,roc_auc
	head -n 3 data/penguins.csv | $(BIN)/svm predict penguins.svm - --keep island,body_mass_g

test: .venv/.with-dev
	$(BIN)/pytest -q -n auto

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the reference, and the manual's output and pictures, from real runs.
docs: .venv/.with-dev
	$(BIN)/python -m tests.docs.refresh $(PAGES)

bench: .venv/.with-bench
	$(BIN)/python -m benchmarks $(SUITES)

# One stamp for each extra, so that a target installs only what it needs.
.venv/.with-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
