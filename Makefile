# Every target makes its own virtual environment. None needs root, and only test-full needs system tools.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal

.PHONY: demo test test-full lint reference benchmark clean

demo: $(VENV)/.installed
	$(BIN)/puzzlelib train

test: $(VENV)/.installed-test
	$(PYTEST)

# The tests that `make test` leaves out. They need PyTorch, Oclgrind, gcc, clang-19 and rocm-device-libs.
test-full: $(VENV)/.installed-test $(VENV)/.installed-peers
	$(PYTEST) -m full

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(VENV)/.installed
	$(BIN)/python -m docs.reference

benchmark: $(VENV)/.installed-benchmark
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.precision
	$(BIN)/python -m benchmarks.fusion
	$(BIN)/python -m benchmarks.sparse
	$(BIN)/python -m benchmarks.deform
	$(BIN)/python -m benchmarks.kernels
	$(BIN)/python -m benchmarks.ranks
	$(BIN)/python -m benchmarks.startup

clean:
	rm -rf $(VENV) build *.egg-info

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q puzzlelib
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
