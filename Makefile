# Every target makes its own virtual environment. None needs root, and only test-full and test-drivers need
# system tools.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := $(VENV)/oldest
VISION := $(VENV)/vision
RUN_TESTS := -m pytest -n auto --maxprocesses 8 --dist worksteal
PYTEST := $(BIN)/python $(RUN_TESTS)

.PHONY: demo test test-oldest test-full test-torch test-torch-all test-torch-newest test-drivers test-sweeps lint reference benchmark clean

demo: $(VENV)/.installed
	$(BIN)/puzzlelib train

test: $(VENV)/.installed-test
	$(PYTEST)

# A few tests of each dependency, at the lowest version that pyproject.toml allows.
# The one that is left out writes its graph in a syntax that only a later onnx parses.
test-oldest: $(OLDEST)/.ready
	$(OLDEST)/bin/python $(RUN_TESTS) $(addprefix tests/, \
		opencl/test_pyopencl.py opencl/test_exchange.py opencl/test_pool.py opencl/test_tensor.py \
		storage data compat/test_hdf.py models/test_pretrained_files.py onnx/test_import.py \
		cli/test_train.py::test_a_table_trains_predicts_and_exports \
		training/test_ranks.py::test_ranks_train_as_one_process_does) \
		--deselect tests/onnx/test_import.py::test_an_imported_net_trains_and_keeps_its_names

# The tests that `make test` leaves out. They need PyTorch, and the packages that .ci/run installs.
test-full: $(VENV)/.installed-test $(VENV)/.installed-peers
	$(PYTEST) -m 'full and not sweep'
	$(MAKE) test-torch

# PyTorch's device "opencl".
test-torch: $(VENV)/.installed-test $(VENV)/.installed-peers
	$(PYTEST) -m 'not sweep and not torchvision' tests/pytorch

# All of PyTorch's op_db and module_db, of which test-torch runs a seeded part, and the device's own sweeps.
test-torch-all: $(VENV)/.installed-test $(VENV)/.installed-peers
	$(BIN)/python -m tests.pytorch.conformance
	$(PYTEST) -m 'sweep and not torchvision' tests/pytorch

# The device's own tests on the newest PyTorch that is supported, and with torchvision. It takes 6 GB.
# The recorded outcomes are those of the oldest's op_db.
test-torch-newest:
	$(MAKE) VENV=$(VISION) $(VISION)/.installed-test $(VISION)/.installed-torch-newest
	$(VISION)/bin/python $(RUN_TESTS) -m '' tests/pytorch --ignore tests/pytorch/test_conformance.py

# Every kernel on each other OpenCL compiler that installs without root: see tests/drivers/installs.py.
test-drivers: $(VENV)/.installed-test
	$(PYTEST) -m 'full or matrix' tests/drivers

test-sweeps: $(VENV)/.installed-test
	$(PYTEST) -m sweep

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(VENV)/.installed
	$(BIN)/python -m docs.reference

# torchvision imports only beside the very build of PyTorch that it was made for, so it has an environment apart.
benchmark: $(VENV)/.installed-benchmark
	$(MAKE) VENV=$(VISION) $(VISION)/.installed-benchmark-vision
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.eager
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.precision
	$(BIN)/python -m benchmarks.fusion
	$(BIN)/python -m benchmarks.sparse
	$(VISION)/bin/python -m benchmarks.deform
	$(BIN)/python -m benchmarks.generation
	$(BIN)/python -m benchmarks.pytorch_device
	$(BIN)/python -m benchmarks.kernels
	$(BIN)/python -m benchmarks.ranks
	$(BIN)/python -m benchmarks.startup
	$(BIN)/python -m benchmarks.host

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

# uv passes over a version that has no wheel for this machine. The second install adds only the tests' tools.
$(OLDEST)/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet uv
	$(OLDEST)/bin/uv pip install --python $(OLDEST) --resolution lowest-direct --only-binary :all: \
		--requirements pyproject.toml $(addprefix --extra ,hdf hub mpi onnx plot)
	$(OLDEST)/bin/uv pip install --python $(OLDEST) --editable '.[test]'
	touch $@
