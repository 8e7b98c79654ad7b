PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-lowest lint docs bench gpu

demo: .venv/.with-all
	$(BIN)/svm tune data/penguins.csv --holdout 0.2 -o penguins.svm
	$(BIN)/svm evaluate penguins.svm --metric accuracy,roc_auc
	head -n 3 data/penguins.csv | $(BIN)/svm predict penguins.svm - --keep island,body_mass_g

test: .venv/.with-dev
	$(BIN)/pytest -q -n auto

# The tests that lean most on other libraries, at the lowest versions that pyproject.toml allows.
# Compiled code goes to a cache of its own, since another numba would overwrite the usual one.
LOWEST := .venv/lowest
LOWEST_TESTS := tests/files tests/steps tests/metrics tests/fixtures
test-lowest: .venv/.with-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable ".[all]"
	$(BIN)/uv pip install --quiet --python $(LOWEST) hypothesis pytest pytest-xdist
	NUMBA_CACHE_DIR=$(CURDIR)/$(LOWEST)/numba $(LOWEST)/bin/pytest -q -n auto $(LOWEST_TESTS)

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/check_source.py

# Rewrites the reference, and the manual's output and pictures, from real runs.
docs: .venv/.with-dev
	$(BIN)/python -m tests.docs.refresh $(PAGES)

bench: .venv/.with-bench
	$(BIN)/python -m benchmarks $(SUITES)

# The GPU's benchmark and tests, on a machine that has one.
gpu: .venv/.with-dev .venv/.with-gpu
	$(BIN)/python -c "from svmcli.kernels.gpu.device import check_device; check_device('gpu')"
	$(BIN)/pytest -q tests/kernels/test_gpu.py
	$(BIN)/python -m benchmarks gpu

# One stamp for each extra, so that a target installs only what it needs.
.venv/.with-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
